"""`crosscam forget`."""

import json
from typing import Annotated

import typer

from crosscam_workers.cli.output import JsonOption, stderr_console, stdout_console
from crosscam_workers.cli.storage_options import (
    ConfigOption,
    DataDirectoryOption,
    RedisUrlOption,
    SiteNameOption,
    get_audit_actor,
    resolve_site_storage,
)

_INCOMPLETE_STEP_WARNINGS = {
    "archive_rewritten": "There is not enough disk space to rewrite the archive file, which may still contain erased "
    "data. Free twice its size. It is then rewritten when the site runs, or when this command is repeated.",
    "redis_rewritten": "Redis did not rewrite its files, which may still contain erased data. Grant this user "
    "RENAME, BGREWRITEAOF and BGSAVE. The rewrite is retried while the site runs.",
}


def erase_person(
    identity: Annotated[int, typer.Argument(min=1, max=2**53, help="The identity number of the person.")],
    data_directory: DataDirectoryOption = None,
    redis_url: RedisUrlOption = None,
    config_path: ConfigOption = None,
    site_name: SiteNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase a person from the gallery, the archive, the streams and their files. It cannot be undone."""
    from crosscam_workers.runtime.audit import AuditLog
    from crosscam_workers.services.edit_service import EditService
    from crosscam_workers.services.supervisor import run_missing_roles

    storage = resolve_site_storage(data_directory, redis_url, config_path, site_name)
    with (
        storage.open_redis() as redis_context,
        run_missing_roles(redis_context, storage.load_site(redis_context), storage.archive) as start_missing_roles,
    ):
        edit_service = EditService(redis_context, AuditLog(storage.directory), get_audit_actor(), start_missing_roles)
        result = edit_service.erase_person(identity).to_dict()
    if as_json:
        print(json.dumps(result))
    else:
        counts = ", ".join(f"{result[name]} {name}" for name in ("appearances", "alerts", "events", "watches"))
        stdout_console.print(f"Erased person {identity}: {counts}.")
    if warnings := [warning for step, warning in _INCOMPLETE_STEP_WARNINGS.items() if not result[step]]:
        stderr_console.print("\n".join(warnings))
        raise typer.Exit(1)
