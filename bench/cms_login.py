"""Checks that a crawl with a WordPress administrator's cookies leaves the session valid and the database unchanged."""

import subprocess
from collections.abc import Callable
from http.cookiejar import MozillaCookieJar
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from cms_servers import ORIGIN
from cms_sites import ADMIN_PASSWORD


def dump_database(directory: Path) -> set[str]:
    """Returns one line for each row, without the transients, which are WordPress's cache."""
    options = [f"--socket={directory}/mysql.sock", "--skip-extended-insert", "--no-create-info", "--compact"]
    rows = subprocess.check_output(["mariadb-dump", *options, "wordpress"], text=True).splitlines()
    return {row for row in rows if not (row.startswith("INSERT INTO `wp_options`") and "_transient_" in row)}


def check_login(directory: Path, crawl_with_cookies: Callable[[Path], bool]) -> bool:
    """Logs in, passes the cookie file to `crawl_with_cookies`, and prints every row that the crawl changed."""
    cookie_path = directory / "cookies.txt"
    cookies = MozillaCookieJar(cookie_path)
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(cookies))

    def is_logged_in() -> bool:
        with browser.open(f"{ORIGIN}/") as response:
            return b"action=logout" in response.read()

    form = {"log": "admin", "pwd": ADMIN_PASSWORD, "rememberme": "forever", "redirect_to": f"{ORIGIN}/"}
    browser.open(f"{ORIGIN}/wp-login.php", urlencode(form).encode()).close()
    if not is_logged_in():
        raise RuntimeError(f"the login as admin at {ORIGIN}/wp-login.php failed")
    cookies.save(ignore_discard=True)
    rows_before = dump_database(directory)
    is_crawl_complete = crawl_with_cookies(cookie_path)
    changed_rows = rows_before ^ dump_database(directory)
    is_session_valid = is_logged_in()
    print(f"session valid: {is_session_valid}; changed rows: {len(changed_rows)} of {len(rows_before)}")
    for row in sorted(changed_rows):
        print("-" if row in rows_before else "+", row[:200])
    return is_crawl_complete and is_session_valid and not changed_rows
