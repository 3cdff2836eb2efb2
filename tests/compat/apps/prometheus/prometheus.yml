scrape_configs: []
