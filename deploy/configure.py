"""Write a site's Redis users, their URLs and the console's token into a new directory.

Passwords are generated randomly, unless ADMIN_PASSWORD, WORKER_PASSWORD or SUBSCRIBER_PASSWORD is set.
"""

import argparse
import hashlib
import os
import re
import secrets
from pathlib import Path
from urllib.parse import quote

DEPLOY_DIRECTORY = Path(__file__).parent


def generate_secret_files(site_name: str, redis_url: str) -> dict[str, str]:
    """Return the content of each file, by file name."""
    scheme, _, address = redis_url.partition("://")
    files, placeholders = {"console.env": f"CROSSCAM_TOKEN={secrets.token_urlsafe(24)}\n"}, {"SITE": site_name}
    for role, user in (
        ("admin", "admin"),
        ("worker", f"{site_name}-worker"),
        ("subscriber", f"{site_name}-subscriber"),
    ):
        password = os.environ.get(f"{role.upper()}_PASSWORD") or secrets.token_urlsafe(24)
        placeholders[f"{role.upper()}_HASH"] = hashlib.sha256(password.encode()).hexdigest()
        files[f"{role}.env"] = f"CROSSCAM_REDIS={scheme}://{user}:{quote(password, safe='')}@{address}\n"
    acl = re.sub(
        "|".join(placeholders), lambda match: placeholders[match[0]], (DEPLOY_DIRECTORY / "redis.acl").read_text()
    )
    return files | {"redis.acl": acl}


def write_secret_files(directory: Path, files: dict[str, str]) -> None:
    """Write `files` to a new owner-only `directory`. Files that containers mount are readable by their users."""
    os.umask(0o022)
    directory.mkdir(0o700, parents=True)
    for name in ("site", "models"):
        (directory / name).mkdir()
    for name, content in files.items():
        (directory / name).touch(0o600 if name.endswith(".env") else 0o644)
        (directory / name).write_text(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", default="site", help="The `name` in the site file.")
    parser.add_argument(
        "--redis", default="redis://redis:6379", help="The URL that the roles use, without credentials."
    )
    parser.add_argument("--folder", dest="output_directory", type=Path, default=DEPLOY_DIRECTORY / "local")
    options = parser.parse_args()
    if not re.fullmatch(r"[\w.-]{1,64}", options.site, re.ASCII):
        parser.error("a site's name becomes part of an ACL pattern: use up to 64 letters, digits, '_', '.' and '-'")
    if not re.fullmatch(r"rediss?://[^@\s]+", options.redis):
        parser.error("--redis: expected redis://host:port or rediss://host:port, without credentials")
    try:
        write_secret_files(options.output_directory, generate_secret_files(options.site, options.redis))
    except OSError as error:
        parser.error(f"{error.filename}: {error.strerror}")
    site_path = options.output_directory / "site" / "site.yaml"
    print(f"Wrote {options.output_directory}. Save the site file as {site_path}.")


if __name__ == "__main__":
    main()
