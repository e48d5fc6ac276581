# A site file: crosscam run --config configs/site.yaml
# Only `cameras` is required. The other values shown are the defaults, and docs/configuration.md lists the rest.
# Relative paths start at this file's directory.

name: site                # the namespace of this site's Redis keys
device: auto              # auto, cpu or cuda

cameras:
  - name: door
    source: door.mp4
    start: 2027-01-02T09:00:00Z     # capture time of the first frame, with a UTC offset; not with live cameras
  - name: hall
    source: hall-frames/            # a directory of images, read in natural sort order
    folder_fps: 5                   # the frame rate at which they were captured
  # - name: yard
  #   source: "rtsp://viewer:secret@yard-camera.example/stream1"
  # - name: desk
  #   source: /dev/video0

# Optional camera topology and calibration: see docs/linking.md.
# overlapping: [[door, hall]]
# apart:
#   - {cameras: [hall, yard], walk_seconds: 20}
# calibration: calibration/

# Alert rules, in addition to the watchlist: see docs/alerts.md.
# rules:
#   - {name: till, when: enters, cameras: [door], zone: [[0.6, 0.5], [1, 0.5], [1, 1], [0.6, 1]]}
#   - {when: stays, cameras: [hall], seconds: 120}
#   - {when: moves, from: [door], to: [hall]}
#   - {when: silent, seconds: 60}

detector:
  model: yolo26n.pt       # an Ultralytics YOLO model, or facebook/detr-resnet-50
  size: 640               # longer side of the input, in pixels; raising it detects smaller people, but is slower
  fps: 5                  # frames analysed per second and camera

# embedder:
#   model: runs/mine/pse.safetensors      # from `crosscam train pse`, or an .onnx file
#   appearance_model: appearance.json     # from `crosscam train appearance`, for that embedder

matcher:
  link_probability: 0.75   # the probability that a link needs; raising it gives fewer false merges
  gallery_seconds: 3600   # how long an absent person keeps their identity
  event_seconds: 86400    # how long events and alerts stay in Redis

alerts:
  watch_probability: 0.5  # the probability that a watchlist alert or a likely search match needs

archive:
  days: 7                 # how long a stored appearance is searchable
