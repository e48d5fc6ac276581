groups:
  - name: crosscam
    rules:
      - alert: CrosscamAbsent
        expr: absent(up{job="crosscam"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus finds no Crosscam process"

      - alert: CrosscamProcessDown
        expr: up{job="crosscam"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}: {{ $labels.instance }} does not respond"

      - alert: CrosscamNoIngest
        expr: >-
          count by (site) (up{job="crosscam"})
          unless on (site) crosscam_role_state{role="ingest", state="active"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }}: no ingest worker is active, so no camera is read"

      - alert: CrosscamNoMatcher
        expr: >-
          count by (site) (up{job="crosscam"})
          unless on (site) crosscam_role_state{role="matcher", state="active"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }}: no matcher is active, so no alert is raised"

      - alert: CrosscamNoArchivist
        expr: >-
          count by (site) (up{job="crosscam"})
          unless on (site) crosscam_role_state{role="archivist", state="active"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }}: no archiver is active, so nothing is archived or erased"

      - alert: CrosscamRoleBlocked
        expr: crosscam_role_state{state=~"blocked|stalled"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }}: the {{ $labels.role }} on {{ $labels.instance }} is blocked; its log says why"

      - alert: CrosscamCameraDown
        expr: max by (site, camera) (crosscam_camera_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}: the camera {{ $labels.camera }} delivers no frames"

      - alert: CrosscamFramesDropped
        expr: >-
          sum by (site, camera) (rate(crosscam_dropped_frames_total[5m]))
          > 0.25 * sum by (site, camera) (rate(crosscam_frames_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}: over 20% of the frames of {{ $labels.camera }} are dropped under load"

      - alert: CrosscamStreamBehind
        expr: max by (site, stream) (crosscam_stream_lag_seconds) > 10
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}: the {{ $labels.stream }} stream is {{ $value | humanizeDuration }} behind"

      # increase() misses what a counter held at its first scrape, so these rules also match a new series above zero.
      - alert: CrosscamMessagesLost
        expr: >-
          increase(crosscam_dropped_messages_total[10m]) > 0
          or (crosscam_dropped_messages_total > 0 unless crosscam_dropped_messages_total offset 10m)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }}: {{ $labels.instance }} overran its buffer and lost messages"

      - alert: CrosscamDeadLetters
        expr: >-
          increase(crosscam_dead_letters_total[10m]) > 0
          or (crosscam_dead_letters_total > 0 unless crosscam_dead_letters_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}: the matcher rejected messages; do all workers run the same release?"

      - alert: CrosscamArchiveGap
        expr: crosscam_journal_gaps_total > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }}: the archive has missed appearances, as no archiver ran for longer than archive.days"

      - alert: CrosscamArchiveAtSizeLimit
        expr: >-
          increase(crosscam_evicted_sightings_total[10m]) > 0
          or (crosscam_evicted_sightings_total > 0 unless crosscam_evicted_sightings_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}: the archive is at its size limit, and deletes appearances before archive.days"
