"""Measure `crosscam run` on a GPU: agreement with the CPU, cameras in real time, and memory.

    gpu.py enlarge VIDEO OUTPUT.mp4           Write 16 s as 1080p H.264 at 25 frames a second and 4 Mbit/s.
    gpu.py accuracy SITE_DIRECTORY...         IDF1 on each device. A site contains its videos and a `gt` directory.
    gpu.py cameras COUNT VIDEO... [--peer C]  Replay COUNT copies; then run the shell command C, whose last line of
                                              output is JSON with `real_time_cameras`.

`--device cpu` runs the same steps without a GPU. Each result is printed as one line of JSON.
"""

import argparse
import contextlib
import itertools
import json
import subprocess
import tempfile
import time
from pathlib import Path

import av
import psutil
import pynvml
from processes import COMMAND

FPS, SECONDS = 25, 16


def enlarge_video(source_path, output_path):
    with av.open(str(source_path)) as source, av.open(str(output_path), "w") as output:
        options = {"preset": "veryfast", "bf": "0"}
        stream = output.add_stream("libx264", FPS, options, width=1920, height=1080, bit_rate=4_000_000)
        written_count = 0
        for frame in itertools.takewhile(lambda frame: frame.time < SECONDS, source.decode(video=0)):
            image = frame.to_ndarray(width=1920, height=1080, format="yuv420p")
            while written_count < min(frame.time + 1 / source.streams.video[0].guessed_rate, SECONDS) * FPS - 1e-6:
                output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "yuv420p")))
                written_count += 1
        output.mux(stream.encode(None))


def run_json(*arguments):
    return json.loads(subprocess.check_output([COMMAND, *map(str, arguments), "--json"]))


def measure_accuracy(site_directory, device, export_directory):
    run_json("run", *sorted(site_directory.glob("*.mp4")), "--device", device, "--export", export_directory)
    return run_json("eval", "site", site_directory / "gt", export_directory)


def measure_memory(processes, device):
    """Return the host memory (proportional set size) and the GPU memory of the processes, in MB."""
    host_bytes, pids = (
        sum(process.memory_full_info().pss for process in processes),
        {process.pid for process in processes},
    )
    gpus = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount() if device == "cuda" else 0))
    contexts = [context for gpu in gpus for context in pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)]
    return host_bytes // 10**6, sum(context.usedGpuMemory for context in contexts if context.pid in pids) // 10**6


def measure_cameras(videos, camera_count, process_count, device, directory):
    sources = itertools.islice(itertools.cycle(videos), camera_count)
    cameras = [{"name": str(index), "source": str(video.absolute())} for index, video in enumerate(sources)]
    site_file, summary_file = directory / "site.yaml", directory / "summary.json"
    site_file.write_text(json.dumps({"cameras": cameras} | ({"processes": process_count} if process_count else {})))
    command, samples = [COMMAND, "run", "--config", site_file, "--device", device, "--json"], [(0, 0)]
    with summary_file.open("w") as output, psutil.Popen(command, stdout=output) as run:
        while run.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                samples.append(measure_memory([run, *run.children(recursive=True)], device))
            time.sleep(1)
    if run.returncode:
        raise SystemExit(f"crosscam run exited with status {run.returncode}")
    summary = json.loads(summary_file.read_text())
    return {
        "camera_count": camera_count,
        "real_time_cameras": round(summary["footage_seconds"] / summary["seconds"], 1),
        "seconds": summary["seconds"],
        "host_megabytes": max(host for host, _ in samples),
        "gpu_megabytes": max(gpu for _, gpu in samples),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["enlarge", "accuracy", "cameras"])
    parser.add_argument("values", nargs="+")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--peer")
    arguments = parser.parse_args()
    paths = list(map(Path, arguments.values))
    with tempfile.TemporaryDirectory() as temporary_directory:
        if arguments.task == "enlarge":
            enlarge_video(*paths)
        elif arguments.task == "accuracy":
            for site, device in itertools.product(paths, dict.fromkeys([arguments.device, "cpu"])):
                scores = measure_accuracy(site, device, Path(temporary_directory, site.name, device))
                print(json.dumps({"site": site.name, "device": device, **scores}), flush=True)
        else:
            if arguments.device == "cuda":
                pynvml.nvmlInit()
            count = int(arguments.values[0])
            result = measure_cameras(paths[1:], count, arguments.processes, arguments.device, Path(temporary_directory))
            print(json.dumps(result), flush=True)
            if arguments.peer:
                peer = json.loads(subprocess.check_output(arguments.peer, shell=True).splitlines()[-1])
                print(json.dumps({"peer": peer, "ratio": result["real_time_cameras"] / peer["real_time_cameras"]}))


if __name__ == "__main__":
    main()
