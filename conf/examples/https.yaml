# HTTPS on a domain, with a certificate from Let's Encrypt that renews itself. Needs haproxy and certbot.
# Set these two, and put your own program in `web`. Running this accepts Let's Encrypt's terms of service.
x-domain: &domain example.com
x-email: &email admin@example.com

services:
  web:
    command: ./app # listens on $PORT
    workers: 2
    listen:
      - address: http://0.0.0.0:80
        hosts: *domain
        redirect: true
        acme_challenge: 8402
      - address: https://0.0.0.0:443
        hosts: *domain
        tls:
          cert: /var/lib/certbot/live/web/fullchain.pem
          key: /var/lib/certbot/live/web/privkey.pem

  # Runs at start-up. The command does nothing while the certificate is good and not yet due for renewal.
  certificate: &certbot
    type: oneshot
    command: [
      certbot, certonly, --non-interactive, --agree-tos, --keep-until-expiring,
      --domains, *domain, --email, *email, --cert-name, web,
      --server, "https://acme-v02.api.letsencrypt.org/directory",
      --standalone, --http-01-address, 127.0.0.1, --http-01-port, 8402,
      --config-dir, /var/lib/certbot, --work-dir, /var/lib/certbot,
      --logs-dir, "${KUME_STATE_DIR}", --max-log-backups, 10]
    timeout: 10m
    after: web

  renewal:
    <<: *certbot
    schedule: "43 4,16 * * *"
