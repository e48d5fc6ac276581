from crosscam_workers.runtime.audit import AuditLog
from crosscam_workers.services import supervisor
from crosscam_workers.services.edit_service import EditService
from people import create_tracklet


def test_run_missing_roles_replaces_roles_that_exit_before_the_request(running_site, monkeypatch):
    monkeypatch.setattr(supervisor, "LazyModels", lambda _: running_site.models)
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    with supervisor.run_missing_roles(
        running_site.redis_context, running_site.site, running_site.archive
    ) as start_missing_roles:
        running_site.client.delete(*map(running_site.keys.get_lease_key, ("matcher", "archivist")))
        edit_service = EditService(
            running_site.redis_context, AuditLog(running_site.archive.directory), "test", start_missing_roles
        )
        assert edit_service.erase_person(1).appearances == 1
