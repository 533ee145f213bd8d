"""The processes that serve a CMS: nginx with a response cache, PHP-FPM, fcgiwrap and MariaDB."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

ORIGIN = "http://127.0.0.1"
START_TIMEOUT_SECONDS = 120

NGINX_CONFIG = """
daemon off; user root; pid {directory}/nginx.pid; error_log stderr;
events {{}}
http {{
    include /etc/nginx/mime.types;
    log_format requests '$status $request_uri';
    access_log {directory}/access.log requests;
    client_body_temp_path {directory}/temp; fastcgi_temp_path {directory}/temp; proxy_temp_path {directory}/temp;
    scgi_temp_path {directory}/temp; uwsgi_temp_path {directory}/temp;
    fastcgi_cache_path {directory}/cache levels=2 keys_zone=responses:32m inactive=30d max_size=2g;
    map $http_cookie $is_logged_in {{ default 0; ~wordpress_logged_in 1; }}
    server {{
        listen 127.0.0.1:80;
        root {document_root};
        index index.php;
        fastcgi_cache responses;
        fastcgi_cache_key $request_uri;
        fastcgi_cache_valid 200 301 302 303 400 403 404 30d;
        fastcgi_ignore_headers Cache-Control Expires Set-Cookie Vary;
        fastcgi_cache_bypass $is_logged_in;
        fastcgi_no_cache $is_logged_in;
        fastcgi_buffer_size 32k;
        fastcgi_buffers 16 32k;
        location = /robots.txt {{ return 404; }}
        {locations}
    }}
}}
"""
PHP_LOCATION = r"""
location ~ \.php(/|$) {{
    include /etc/nginx/fastcgi.conf;
    fastcgi_split_path_info ^(.+?\.php)(/.*)$;
    fastcgi_param PATH_INFO $fastcgi_path_info;
    fastcgi_pass unix:{directory}/php.sock;
}}
"""
PHP_CONFIG = """
[global]
error_log = {directory}/php.log
[site]
user = root
listen = {directory}/php.sock
pm = static
pm.max_children = 2
env[MW_CONFIG_FILE] = {directory}/LocalSettings.php
"""


def is_listening(address: Path | tuple[str, int]) -> bool:
    with socket.socket(socket.AF_UNIX if isinstance(address, Path) else socket.AF_INET) as client:
        return client.connect_ex(str(address) if isinstance(address, Path) else address) == 0


@contextmanager
def run_server(command: list[str], directory: Path, address: Path | tuple[str, int]) -> Iterator[None]:
    """Runs `command` while the context is open. Entering it waits until `address` accepts connections."""
    log_path = directory / "servers.log"
    if isinstance(address, Path):
        address.unlink(missing_ok=True)
    with log_path.open("a") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + START_TIMEOUT_SECONDS
            while not is_listening(address):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} does not listen on {address}; see {log_path}")
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def run_nginx(directory: Path, document_root: Path, locations: str) -> AbstractContextManager[None]:
    config = directory / "nginx.conf"
    config.write_text(NGINX_CONFIG.format(directory=directory, document_root=document_root, locations=locations))
    return run_server(["nginx", "-e", "stderr", "-c", str(config)], directory, ("127.0.0.1", 80))


def run_php(directory: Path) -> AbstractContextManager[None]:
    config = directory / "php-fpm.conf"
    config.write_text(PHP_CONFIG.format(directory=directory))
    version = subprocess.check_output(["php", "-r", 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;'], text=True)
    options = ["-dopcache.enable=1", "-dopcache.validate_timestamps=0", "-dopcache.memory_consumption=256"]
    return run_server([f"php-fpm{version}", "-F", "-R", "-y", str(config), *options], directory, directory / "php.sock")


def run_fcgiwrap(directory: Path) -> AbstractContextManager[None]:
    return run_server(["fcgiwrap", "-s", f"unix:{directory}/cgi.sock"], directory, directory / "cgi.sock")


def run_mariadb(directory: Path) -> AbstractContextManager[None]:
    """Creates the data directory if it does not exist. The server listens only on `directory`/mysql.sock."""
    options = ["--no-defaults", "--user=root", f"--datadir={directory}/mysql", "--innodb-log-file-size=8M"]
    if not (directory / "mysql").exists():
        subprocess.run(["mariadb-install-db", *options, "--skip-test-db"], check=True, capture_output=True)
    options += [f"--socket={directory}/mysql.sock", "--skip-networking", "--innodb-flush-log-at-trx-commit=0"]
    return run_server(["mariadbd", *options], directory, directory / "mysql.sock")
