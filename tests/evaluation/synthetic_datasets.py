"""Small synthetic data sets in each benchmark's documented layout. An identity is two horizontal bands of colour."""

import csv

import cv2
import h5py
import numpy as np
from scipy.io import savemat

from crosscam.common.arrays import l2_normalise
from crosscam.evaluation.extraction import FeatureExtractor, Features


def create_crop(identity, shot=0):
    colours = np.random.default_rng(identity).integers(30, 226, (2, 1, 3))
    noise = np.random.default_rng([identity, shot]).integers(-8, 9, (32, 12, 3))
    return (colours.repeat(16, axis=0) + noise).astype(np.uint8)


def write_crop(path, identity, shot=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), create_crop(identity, shot)[..., ::-1])


def write_viper(root, identity_count=16):
    for identity in range(identity_count):
        write_crop(root / "VIPeR" / "cam_a" / f"{identity:03d}_45.bmp", identity, 0)
        write_crop(root / "VIPeR" / "cam_b" / f"{identity:03d}_180.bmp", identity, 1)
    return root


def write_ilids(root, identity_count=13):
    for identity in range(1, identity_count + 1):
        for shot in range(1, 3 + identity % 3):
            write_crop(root / "i-LIDS_Pedestrian" / "Persons" / f"{identity:04d}{shot:03d}.jpg", identity, shot)
    return root


def write_cuhk01(root, identity_count=13):
    for identity in range(1, identity_count + 1):
        for shot in range(1, 5):
            write_crop(root / "campus" / f"{identity:04d}{shot:03d}.png", identity, shot)
    return root


def write_market1501(root):
    """Write identities 1 to 8 for training and 11 to 14 for testing. The gallery has a distractor and a junk box."""
    for camera in (1, 2, 3):
        for directory, identities in (("bounding_box_train", range(1, 9)), ("bounding_box_test", range(11, 15))):
            for identity in identities:
                write_crop(root / directory / f"{identity:04d}_c{camera}s1_000001_01.jpg", identity, camera)
    for identity in range(11, 15):
        write_crop(root / "query" / f"{identity:04d}_c1s1_000002_00.jpg.jpg", identity)
    write_crop(root / "bounding_box_test" / "0000_c1s1_000001_01.jpg", 99)
    write_crop(root / "bounding_box_test" / "-1_c2s1_000001_01.jpg", 11)
    (root / "query" / "Thumbs.db").write_bytes(b"no image")
    return root


def write_mars(root):
    """Write tracklets of five frames in two cameras. The test split starts with junk and a distractor."""
    (root / "info").mkdir(parents=True)
    for split_name, identities in (("train", range(1, 9)), ("test", (-1, 0, 11, 12, 13))):
        names, table = [], []
        for identity in identities:
            directory = "00-1" if identity < 0 else f"{identity:04d}"
            for camera in (1, 2):
                table.append((len(names) + 1, len(names) + 5, identity, camera))
                for frame in range(1, 6):
                    names.append(f"{directory}C{camera}T0001F{frame:03d}.jpg")
                    write_crop(root / f"bbox_{split_name}" / directory / names[-1], identity + 1, 5 * camera + frame)
        (root / "info" / f"{split_name}_name.txt").write_text("\r\n".join(names))
        savemat(
            root / "info" / f"tracks_{split_name}_info.mat", {f"track_{split_name}_info": np.array(table, np.int32)}
        )
    savemat(root / "info" / "query_IDX.mat", {"query_IDX": np.array([[5, 7, 10]], np.uint16)})
    return root


def write_cuhk03(root):
    """Write two camera pairs of six identities, each with shots 1, 2 and 6 of ten. Identities 1 to 8 train."""
    (root / "cuhk03_release").mkdir(parents=True)
    rows = []
    with h5py.File(root / "cuhk03_release" / "cuhk-03.mat", "w", userblock_size=512) as file:
        empty = file.create_dataset("#refs#/empty", data=np.zeros(2, np.uint64))
        pairs = file.create_dataset("detected", (1, 2), h5py.ref_dtype)
        for pair in (1, 2):
            cells = np.full((10, 6), empty.ref, h5py.ref_dtype)
            for index in range(1, 7):
                for shot, camera in ((1, 1), (2, 1), (6, 2)):
                    identity, name = 6 * (pair - 1) + index, f"{pair}_{index:03d}_{camera}_{shot:02d}.png"
                    cells[shot - 1, index - 1] = file.create_dataset(name, data=create_crop(identity, shot).T).ref
                    rows.append((name, identity, camera, shot))
            pairs[0, pair - 1] = file.create_dataset(f"#refs#/{pair}", data=cells).ref
    names, identities, cameras, shots = map(np.array, zip(*rows, strict=True))
    masks = {
        "train": identities <= 8,
        "query": (identities > 8) & (shots == 1),
        "gallery": (identities > 8) & (shots > 1),
    }
    split = {"filelist": names.astype(object), "labels": identities, "camId": cameras}
    split |= {f"{split_name}_idx": np.flatnonzero(mask) + 1 for split_name, mask in masks.items()}
    savemat(root / "cuhk03_new_protocol_config_detected.mat", split, oned_as="column")
    return root


def write_prw_labels(root, boxes, queries):
    """Write the labels. `boxes` maps each test frame to rows of (id, x, y, w, h). A query adds its frame to a row."""
    (root / "annotations").mkdir(parents=True)
    for number, (frame, rows) in enumerate(boxes.items()):
        variable = ("box_new", "anno_file", "anno_previous")[number % 3]
        savemat(root / "annotations" / f"{frame}.jpg.mat", {variable: np.array(rows, float)})
    savemat(root / "frame_test.mat", {"img_index_test": np.array(list(boxes), object)}, oned_as="column")
    (root / "query_info.txt").write_bytes("".join(" ".join(map(str, query)) + "\r\n" for query in queries).encode())
    return root


def write_prw(root):
    """Write four test frames with identities 1, 2 and 3 and an unknown person side by side, and one empty frame.

    The query box of identity 1 starts outside its frame, and that of identity 3 is in a frame outside the test split.
    """
    (root / "frames").mkdir(parents=True)
    boxes = {}
    for shot in range(5):
        frame = f"c{shot + 1}s1_000001"
        image = np.hstack([create_crop(identity, shot) for identity in (1, 2, 3, 9)])
        cv2.imwrite(str(root / "frames" / f"{frame}.jpg"), image[..., ::-1])
        boxes[frame] = [(identity, 12 * index, 0, 12, 32) for index, identity in enumerate((1, 2, 3, -2))]
    del boxes["c5s1_000001"]
    cv2.imwrite(str(root / "frames" / "c6s1_000001.jpg"), np.zeros((32, 48, 3), np.uint8))
    queries = [(1, -2.5, -1, 14.5, 33, "c1s1_000001"), (2, 12, 0, 12, 32, "c2s1_000001"), (3, 24, 0, 12, 32, frame)]
    return write_prw_labels(root, boxes | {"c6s1_000001": []}, queries)


def write_prw_sample(root, shared_directory):
    """Lay out the real sample frames as PRW. The query of each known identity is its first box."""
    sample_directory, boxes, queries = shared_directory / "data" / "prw-sample", {}, {}
    for image, person, *box in list(csv.reader((sample_directory / "boxes.csv").read_text().splitlines()))[1:]:
        frame, identity = image.removesuffix(".jpg"), -2 if person == "-1" else int(person) + 1
        boxes.setdefault(frame, []).append((identity, *box))
        if identity > 0:
            queries.setdefault(identity, (identity, *box, frame))
    (write_prw_labels(root, boxes, queries.values()) / "frames").symlink_to(sample_directory / "frames")
    return root


def create_feature_arrays():
    """Return the arrays of a features file: 20 queries and 140 gallery items, with enough noise for errors."""
    generator, identities = np.random.default_rng(0), np.arange(20).repeat(8)
    features = generator.normal(size=(20, 32))[identities] + generator.normal(0, 1.1, (160, 32))
    columns = {"features": features, "ids": identities, "cameras": np.arange(160) % 8}
    masks = {"query": columns["cameras"] == 0, "gallery": columns["cameras"] > 0}
    return {f"{role}_{name}": values[mask] for role, mask in masks.items() for name, values in columns.items()}


def extract_band_colours(crops):
    grids = np.stack([crop.reshape(4, 1, -1, 3).mean(2, dtype=np.float32) - 128 for crop in crops])
    return Features(l2_normalise(grids.reshape(len(crops), -1)), grids)


BAND_EXTRACTOR = FeatureExtractor("bands", extract_band_colours)


def ignore_progress(*_):
    pass
