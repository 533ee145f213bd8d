"""Debian's MediaWiki, WordPress and cgit with generated content. Each is installed once in its own directory."""

import json
import os
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from xml.sax.saxutils import escape

import cms_servers
from cms_content import Article
from cms_servers import ORIGIN, PHP_LOCATION

# The sites are reachable only inside the benchmark's network namespace.
ADMIN_PASSWORD = "benchmark-password"
MEDIAWIKI = Path("/usr/share/mediawiki")

MEDIAWIKI_SETTINGS = """
$wgUsePathInfo = true;
$wgCacheDirectory = __DIR__ . '/localisation';
$wgJobRunRate = 0;
$wgMainCacheType = CACHE_ACCEL;
$wgParserCacheType = CACHE_DB;
"""
WORDPRESS_CONFIG = """<?php
define('DB_NAME', 'wordpress');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:{directory}/mysql.sock');
define('WP_HOME', '{origin}');
define('WP_SITEURL', '{origin}');
define('WP_DEFAULT_THEME', 'twentytwentyone');
define('DISABLE_WP_CRON', true);
define('WP_HTTP_BLOCK_EXTERNAL', true);
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
"""
CGIT_CONFIG = """
virtual-root=/
css=/cgit.css
logo=/cgit.png
repo.url=project
repo.path={directory}/project.git
"""
CGIT_LOCATIONS = """
location ~ ^/(cgit[.](css|png)|favicon.ico)$ {{}}
location / {{
    include /etc/nginx/fastcgi_params;
    fastcgi_param SCRIPT_FILENAME /usr/lib/cgit/cgit.cgi;
    fastcgi_param PATH_INFO $uri;
    fastcgi_param CGIT_CONFIG {directory}/cgitrc;
    fastcgi_pass unix:{directory}/cgi.sock;
}}
"""


@dataclass(frozen=True)
class Cms:
    # Starts the servers, which stop when the stack closes.
    start_servers: Callable[[ExitStack, Path], None]
    # Imports the articles while the servers run. Returns the path and query of each real page.
    install: Callable[[Path, list[Article]], list[str]]
    # Whether its pages say `nofollow`, so that a crawler must be told to ignore that.
    is_nofollow: bool = False


def start_mediawiki(stack: ExitStack, directory: Path) -> None:
    stack.enter_context(cms_servers.run_php(directory))
    stack.enter_context(cms_servers.run_nginx(directory, MEDIAWIKI, PHP_LOCATION.format(directory=directory)))


def format_wiki_page(title: str, article: Article, texts: list[str]) -> str:
    """Returns a `<page>` of MediaWiki's export format, with one revision for each of `texts`."""
    revisions = (
        f"<revision><timestamp>{article.published_at + timedelta(days=index):%Y-%m-%dT%H:%M:%SZ}</timestamp>"
        f"<contributor><username>{article.author}</username></contributor><text>{escape(text)}</text></revision>"
        for index, text in enumerate(texts)
    )
    return f"<page><title>{title}</title>{''.join(revisions)}</page>"


def install_mediawiki(directory: Path, articles: list[Article]) -> list[str]:
    def run_maintenance(script: str, *arguments: str, stdin: str = "") -> None:
        environment = os.environ | {"MW_CONFIG_FILE": str(directory / "LocalSettings.php")}
        command = ["php", "-dopcache.enable_cli=1", str(MEDIAWIKI / "maintenance" / script), *arguments]
        subprocess.run(command, input=stdin, text=True, env=environment, check=True, stdout=subprocess.DEVNULL)

    options = ["--dbtype=sqlite", f"--dbpath={directory}/data", f"--confpath={directory}", f"--server={ORIGIN}"]
    run_maintenance("install.php", *options, "--scriptpath=", f"--pass={ADMIN_PASSWORD}", "Benchmark", "Admin")
    with (directory / "LocalSettings.php").open("a") as settings:
        settings.write(MEDIAWIKI_SETTINGS)
    pages = []
    for article in articles:
        sections = [f"== {text.split()[0]} ==\n{text}" for text in article.paragraphs[1:]]
        links = [f"* [[{articles[index].title}]]" for index in article.linked_indexes]
        text = "\n".join([article.paragraphs[0], *sections, *links, f"[[Category:{article.category}]]"])
        drafts = [text[: 40 * revision] for revision in range(1, article.revision_count)]
        pages.append(format_wiki_page(article.title, article, [*drafts, text]))
        if len(article.comments) > 2:
            pages.append(format_wiki_page(f"Talk:{article.title}", article, ["\n\n".join(article.comments)]))
    categories = sorted({article.category for article in articles})
    pages += [format_wiki_page(f"Category:{name}", articles[0], [f"Articles about {name}."]) for name in categories]
    run_maintenance("importDump.php", stdin=f'<mediawiki version="0.11">{"".join(pages)}</mediawiki>')
    run_maintenance("edit.php", "Main Page", stdin="\n".join(f"* [[:Category:{name}]]" for name in categories))
    return [f"/index.php/{article.title.replace(' ', '_')}" for article in articles]


def start_wordpress(stack: ExitStack, directory: Path) -> None:
    locations = "location / { try_files $uri $uri/ /index.php$is_args$args; }" + PHP_LOCATION.format(
        directory=directory
    )
    stack.enter_context(cms_servers.run_mariadb(directory))
    stack.enter_context(cms_servers.run_php(directory))
    stack.enter_context(cms_servers.run_nginx(directory, directory / "www", locations))


def install_wordpress(directory: Path, articles: list[Article]) -> list[str]:
    # The package's own wp-config.php reads /etc/wordpress, so the benchmark runs a copy.
    document_root = directory / "www"
    subprocess.run(["cp", "-rL", "/usr/share/wordpress", document_root], check=True)
    (document_root / "wp-config.php").write_text(WORDPRESS_CONFIG.format(directory=directory, origin=ORIGIN))
    subprocess.run(["mariadb", f"--socket={directory}/mysql.sock", "-e", "CREATE DATABASE wordpress"], check=True)
    command = ["php", str(Path(__file__).with_name("cms_wordpress.php")), str(document_root), ADMIN_PASSWORD]
    articles_json = json.dumps([asdict(article) for article in articles], default=str)
    return subprocess.check_output(command, input=articles_json, text=True).split()


def start_cgit(stack: ExitStack, directory: Path) -> None:
    locations = CGIT_LOCATIONS.format(directory=directory)
    stack.enter_context(cms_servers.run_fcgiwrap(directory))
    stack.enter_context(cms_servers.run_nginx(directory, Path("/usr/share/cgit"), locations))


def install_cgit(directory: Path, articles: list[Article]) -> list[str]:
    """Three articles in five become commits. Two commits in three add a file, and the third rewrites one."""
    (directory / "cgitrc").write_text(CGIT_CONFIG.format(directory=directory))
    paths: list[str] = []
    commands = []
    for index, article in enumerate(articles[: len(articles) * 3 // 5 + 10]):
        if index % 3 < 2:
            paths.append(f"{article.category}/{article.title.replace(' ', '-')}.txt".lower())
        path = paths[-1 if index % 3 < 2 else index * 7 % len(paths)]
        text = "\n\n".join(article.paragraphs).replace(". ", ".\n") + "\n"
        message = "\n\n".join([article.title, *article.comments[:1]])
        commands += [
            "commit refs/heads/master",
            f"committer {article.author} <author@example.org> {article.published_at.timestamp():.0f} +0000",
            f"data {len(message)}\n{message}",
            f"M 644 inline {path}\ndata {len(text)}\n{text}",
        ]
        if index % 100 == 99:
            commands.append(f"reset refs/tags/v{index // 100 + 1}.0\nfrom refs/heads/master\n")
    git = ["git", f"--git-dir={directory}/project.git"]
    subprocess.run([*git, "init", "--quiet", "--bare", "--initial-branch=master"], check=True)
    subprocess.run([*git, "fast-import", "--quiet"], input="\n".join(commands), text=True, check=True)
    commits = subprocess.check_output([*git, "rev-list", "master"], text=True).split()
    return [f"/project/commit/?id={commit}" for commit in commits] + [f"/project/tree/{path}" for path in paths]


SITES = {
    "mediawiki": Cms(start_mediawiki, install_mediawiki),
    "wordpress": Cms(start_wordpress, install_wordpress),
    "cgit": Cms(start_cgit, install_cgit, is_nofollow=True),
}
