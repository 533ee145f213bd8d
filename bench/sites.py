"""The sites that the benchmark crawls, all behind one nginx."""

import gzip
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

JAVA = Path("/usr/share/doc/openjdk-17-doc/api")
PYTHON = Path("/usr/share/doc/python3.11/html")
POSTGRESQL = Path("/usr/share/doc/postgresql-doc-15/html")

NGINX_CONFIG = """
daemon off; master_process off; user root; pid nginx.pid; error_log error.log;
worker_rlimit_nofile 16384;
events {{ worker_connections 16000; }}
http {{
    include /etc/nginx/mime.types;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    log_format brief '$status $msec $server_addr $request_uri';
    access_log access.log brief buffer=256k;
    sendfile on; keepalive_requests 1000000; default_type text/html;
    server {{ listen 80 backlog=4096; listen 443 ssl http2;
        ssl_certificate site.pem; ssl_certificate_key site.key; root {root}; {directives} }}
}}
"""


@dataclass(frozen=True)
class Site:
    """A directory of files, and nginx directives for them."""

    root: Path
    directives: str = ""


@contextmanager
def serve(site: Site, work_directory: Path) -> Iterator[Path]:
    """Yields the access log, which is complete once the block has ended."""
    log = work_directory / "access.log"
    log.unlink(missing_ok=True)
    (work_directory / "nginx.conf").write_text(
        NGINX_CONFIG.format(root=site.root.resolve(), directives=site.directives)
    )
    with subprocess.Popen(["nginx", "-p", work_directory, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        time.sleep(0.3)
        try:
            yield log
        finally:
            subprocess.run(
                ["nginx", "-p", work_directory, "-c", "nginx.conf", "-e", "error.log", "-s", "quit"], check=False
            )
            nginx.wait()


def make_certificate(work_directory: Path) -> Path:
    """Generates a CA and a server certificate, and returns the path of the CA certificate."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    authority = f"{request} -subj /CN=bench -keyout ca.key -out ca.pem"
    leaf = f"{request} -subj /CN=site -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key"
    for command in (authority, f"{leaf} -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"):
        subprocess.run(command.split(), cwd=work_directory, check=True, capture_output=True)
    return work_directory / "ca.pem"


def convert_pages(source: Path, target: Path, convert: Callable[[bytes], bytes]) -> Path:
    for page in source.rglob("*.html"):
        copy = target / page.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(convert(page.read_bytes()))
    return target


def build_gzip_site(work_directory: Path) -> Site:
    return Site(convert_pages(PYTHON, work_directory / "gzip", gzip.compress), "add_header Content-Encoding gzip;")


def build_brotli_site(work_directory: Path) -> Site:
    def compress(page: bytes) -> bytes:
        return subprocess.run(["brotli", "-q", "5"], input=page, check=True, capture_output=True).stdout

    return Site(convert_pages(PYTHON, work_directory / "brotli", compress), "add_header Content-Encoding br;")


def build_shift_jis_site(work_directory: Path) -> Site:
    def encode(page: bytes) -> bytes:
        return page.decode().encode("shift_jis", "xmlcharrefreplace")

    return Site(convert_pages(PYTHON, work_directory / "shift_jis", encode), "charset Shift_JIS;")


def build_many_rules_site(work_directory: Path) -> Site:
    rules = "".join(f"Disallow: /api/{n}/*.json$\nDisallow: /archive/{n}/\n" for n in range(5000))
    (work_directory / "robots.txt").write_text(f"User-agent: *\n{rules}")
    return Site(JAVA, f"location = /robots.txt {{ root {work_directory}; }}")


def build_listing_site(work_directory: Path, link_count: int) -> Site:
    """Every host has a home page with `link_count` links to leaf pages."""
    root = work_directory / "listing"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    (root / "index.html").write_text("".join(f'<a href="/p{n}.html">page</a>' for n in range(link_count)) + "<p>home")
    for n in range(link_count):
        (root / f"p{n}.html").write_text("<p>leaf")
    return Site(root)


def build_infinite_site(work_directory: Path) -> Site:
    """Every page links to 1,000 new ones."""
    links = "".join(f'<a href="item-{n}.html">item</a>' for n in range(1000))
    (work_directory / "hub.html").write_text(f'<base href="/shelf/@/"><p>@</p>{links}')
    unique_links = "try_files /hub.html =404; sub_filter @ $request_id; sub_filter_once off;"
    return Site(work_directory, f"location = /robots.txt {{ return 404; }} location / {{ {unique_links} }}")


def build_host_urls(count: int) -> list[str]:
    return [f"http://127.{1 + (n >> 16)}.{(n >> 8) & 255}.{n & 255}/" for n in range(count)]
