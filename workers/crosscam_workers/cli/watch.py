"""`crosscam watch`."""

import json
from typing import Annotated

import typer

from crosscam_workers.cli.output import JsonOption, print_table, stdout_console
from crosscam_workers.cli.query_options import (
    BoxesOption,
    IdentityOption,
    ImagesArgument,
    PersonNumberOption,
    load_query_person,
)
from crosscam_workers.cli.storage_options import (
    ConfigOption,
    DataDirectoryOption,
    RedisUrlOption,
    SiteNameOption,
    get_audit_actor,
    resolve_site_storage,
)
from crosscam_workers.cli.times import format_time, parse_duration

app = typer.Typer(help="Manage the watchlist: the people whose appearance raises an alert.", no_args_is_help=True)


@app.command("add")
def add_watch(
    image_paths: ImagesArgument = None,
    label: Annotated[
        str | None, typer.Option("--label", help="The label shown in alerts.", show_default="the image's file name")
    ] = None,
    duration_text: Annotated[
        str, typer.Option("--expires", help="The lifetime of the entry, such as 30m, 12h or 7d.")
    ] = "7d",
    boxes: BoxesOption = None,
    person_number: PersonNumberOption = None,
    identity: IdentityOption = None,
    data_directory: DataDirectoryOption = None,
    redis_url: RedisUrlOption = None,
    config_path: ConfigOption = None,
    site_name: SiteNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a person to the watchlist, by images or by identity."""
    from crosscam_workers.runtime.audit import AuditLog
    from crosscam_workers.runtime.lazy_models import LazyModels
    from crosscam_workers.services.edit_service import EditService

    storage, duration_seconds = (
        resolve_site_storage(data_directory, redis_url, config_path, site_name),
        parse_duration(duration_text),
    )
    with storage.open_redis(create=True) as redis_context:
        models = LazyModels(storage.load_site(redis_context))
        query_person = load_query_person(
            models, storage.archive, image_paths or [], boxes or [], person_number, identity
        )
        label = (image_paths[0].stem if image_paths else f"person {identity}") if label is None else label
        edit_service = EditService(redis_context, AuditLog(storage.directory), get_audit_actor())
        watch = edit_service.add_watch(query_person, models.tag, label, duration_seconds)
    if as_json:
        print(json.dumps(watch.to_summary()))
    else:
        stdout_console.print(f"Watching for {watch.label} as {watch.id}, until {format_time(watch.expires)}.")


@app.command("list")
def list_watches(
    data_directory: DataDirectoryOption = None,
    redis_url: RedisUrlOption = None,
    config_path: ConfigOption = None,
    site_name: SiteNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the watchlist entries."""
    from crosscam.redis_store.watchlist import Watchlist

    with resolve_site_storage(data_directory, redis_url, config_path, site_name).open_redis() as redis_context:
        watches = Watchlist(redis_context.client, redis_context.keys).list_watches()
    if as_json:
        print(json.dumps([watch.to_summary() for watch in watches]))
    elif watches:
        rows = [(watch.id, watch.label, watch.identity or "", format_time(watch.expires)) for watch in watches]
        print_table(("Watch", "Label", "Person", "Until"), rows)
    else:
        stdout_console.print("The watchlist is empty.")


@app.command("remove")
def remove_watch(
    watch_id: Annotated[str, typer.Argument(metavar="watch", help="The entry's ID, as printed by `watch list`.")],
    data_directory: DataDirectoryOption = None,
    redis_url: RedisUrlOption = None,
    config_path: ConfigOption = None,
    site_name: SiteNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove a watchlist entry and delete its images."""
    from crosscam_workers.runtime.audit import AuditLog
    from crosscam_workers.services.edit_service import EditService

    storage = resolve_site_storage(data_directory, redis_url, config_path, site_name)
    with storage.open_redis() as redis_context:
        EditService(redis_context, AuditLog(storage.directory), get_audit_actor()).remove_watch(watch_id)
    print(json.dumps({"removed": watch_id}) if as_json else f"Removed {watch_id}.")
