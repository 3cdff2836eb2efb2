"""Web servers and PHP-FPM, with the configuration that Debian puts under /etc."""

import os
from functools import partial
from pathlib import Path

from ..program import Debian, Program
from ..protocols import FastCgi, StaticFiles

PHP = max((path.parent.name for path in Path("/etc/php").glob("*/fpm")), default="8.2")


def write_site(scratch):
    page = scratch.path("/var/www/html/index.html")
    page.write_text("hello\n")
    os.utime(page, (10**9, 10**9))  # Apache gives another ETag for a file's first second


def prepare_nginx(scratch):
    """The folders for temporary files are compiled in, and only root may make them."""
    write_site(scratch)
    lines = [f"{kind}_temp_path /var/lib/nginx/{kind};\n"
             for kind in ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"]]
    scratch.path("/etc/nginx/sites-enabled/temporary-files").write_text(scratch.moved("".join(lines)))


def prepare_lighttpd(scratch):
    """The access log is turned on as lighty-enable-mod does it. The server opens its logs as www-data."""
    write_site(scratch)
    scratch.path("/var/log/lighttpd").chmod(0o777)
    enabled = scratch.path("/etc/lighttpd/conf-enabled")
    enabled.mkdir(exist_ok=True)
    (enabled / "10-accesslog.conf").symlink_to("../conf-available/10-accesslog.conf")


def prepare_haproxy(scratch):
    """The stock file has no frontend."""
    with open(scratch.path("/etc/haproxy/haproxy.cfg"), "a") as config:
        config.write(scratch.moved((scratch.dir / "frontend.cfg").read_text()))


PROGRAMS = [
    Program("nginx", "nginx", Debian("nginx"), partial(StaticFiles, log="/var/log/nginx/access.log", post_status=405),
            port=80, stock="/etc/nginx", folders=("/run", "/var/log/nginx", "/var/lib/nginx", "/var/www/html"),
            prepare=prepare_nginx),
    Program("apache", "Apache", Debian("apache2"), partial(StaticFiles, log="/var/log/apache2/access.log"),
            port=80, stock="/etc/apache2", folders=("/run/apache2", "/var/log/apache2", "/var/www/html"),
            prepare=write_site),
    Program("lighttpd", "lighttpd", Debian("lighttpd"), partial(StaticFiles, log="/var/log/lighttpd/access.log"),
            port=80, stock="/etc/lighttpd", prepare=prepare_lighttpd,
            folders=("/run", "/var/log/lighttpd", "/var/cache/lighttpd/uploads", "/var/www/html")),
    Program("haproxy", "HAProxy", Debian("haproxy"), port=80, stock="/etc/haproxy",
            folders=("/run/haproxy", "/var/lib/haproxy"), root_only="chroot|user|group", prepare=prepare_haproxy),
    Program("php-fpm", "PHP-FPM", Debian(f"php{PHP}-fpm"), FastCgi, stock=f"/etc/php/{PHP}/fpm", moves={"8.2": PHP},
            folders=("/run/php", "/var/log"), root_only=r"listen\.owner|listen\.group"),
]
