"""Scenes found, photographs paired with views of their scan, and the pairs written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from threading import Lock

import numpy as np
from tqdm import tqdm

from pimae.errors import UserError
from pimae.io.camera import OPTICAL_TO_CLOUD, make_camera
from pimae.io.images import IMAGE_ENDINGS, encode_color, read_color
from pimae.io.intrinsics import Intrinsics, parse_calibration
from pimae.io.tanks import Crop, read_alignment, read_crop, read_log
from pimae.io.text import list_files
from pimae.prepare.indoor import Frame, sample_indices, write_indoor_set
from pimae.prepare.tanks import matching
from pimae.prepare.tanks.focal import centred, fit_focal
from pimae.prepare.tanks.scan import MIN_POINTS, Scan, Shot
from pimae.prepare.writer import Task


@dataclass(frozen=True)
class _Scene:
    name: str
    scan: Path
    photos: tuple[Path, ...]
    log: Path | None
    alignment: Path | None
    crop_file: Path | None

    def crop(self) -> Crop | None:
        return None if self.crop_file is None else read_crop(self.crop_file)


@dataclass(frozen=True)
class _Pair:
    """A photograph, the pose to take points from, and the camera or its focal length in widths."""

    photo: Path
    pose: np.ndarray
    camera: Intrinsics | float
    similarity: float | None = None


def prepare_tanks(
    source: Path,
    out: Path,
    val: Sequence[str] | None = None,
    intrinsics: str | None = None,
    matcher: str = matching.CLIP,
    min_similarity: float = 0.5,
) -> None:
    """Write the scenes below ``source`` as an unlabelled indoor set.

    Args:
        val: The scenes to hold out; by default the last by name, if there are several.
        intrinsics: ``fx,fy,cx,cy`` or a camera file; by default the focal length is fitted.
        matcher, min_similarity: The image model and the least cosine that pair without poses.
    """
    scenes = _find_scenes(source)
    names = [scene.name for scene in scenes]
    val = names[1:][-1:] if val is None else val
    if unknown := set(val) - set(names):
        raise UserError(f'--val {min(unknown)}: {source} has only {", ".join(names)}')
    print(f'Held out: {", ".join(val) or "nothing, as only whole scenes can be"}')
    camera = None if intrinsics is None else parse_calibration(intrinsics).color
    load, embedder = _one_scan_at_a_time(), cache(partial(matching.load_embedder, matcher))
    tasks = []
    for scene in scenes:
        if scene.log is None:
            pairs = list(_match(scene, embedder(), load(scene), min_similarity))
        else:
            pairs = _place(scene, scene.log, camera, load)
        how = 'likeness, as it has no .log' if scene.log is None else 'pose'
        print(f'{scene.name}: {len(pairs)} of {len(scene.photos)} photographs paired by {how}')
        if scene.crop_file is None:
            print(f'{scene.name}: there is no {scene.name}.json, so the scan is not cropped')
        shared = [
            file for file in (scene.scan, scene.log, scene.alignment, scene.crop_file) if file
        ]
        for pair in pairs:
            name, split = f'{scene.name}_{pair.photo.stem}', 'val' if scene.name in val else 'train'
            make = partial(_convert, scene, pair, name, load)
            settings = repr((split, pair.pose.round(6).tolist(), pair.camera))
            tasks.append(Task(name, split, make, [pair.photo, *shared], settings))
    write_indoor_set(out, tasks, [], recipe={'kind': 'tanks'}, source=source)


def _find_scenes(source: Path) -> list[_Scene]:
    files = list_files(source)

    def named(*names: str) -> Path | None:
        found = [file for file in files if file.name.lower() in map(str.lower, names)]
        if len(found) > 1:
            raise UserError(f'{found[0]} and {found[1]}: a scene has only one of these')
        return next(iter(found), None)

    scenes = []
    for name in sorted({file.stem for file in files if file.suffix.lower() == '.ply'}):
        photos = tuple(
            file
            for file in files
            if file.suffix.lower() in IMAGE_ENDINGS
            and name in (source.resolve().name, *file.relative_to(source).parent.parts)
        )
        if photos and (scan := named(f'{name}.ply')):
            log = named(f'{name}_COLMAP_SfM.log', f'{name}.log')
            sidecars = log, named(f'{name}_trans.txt'), named(f'{name}.json')
            scenes.append(_Scene(name, scan, photos, *sidecars))
        elif not name.endswith('_COLMAP'):
            print(f'{name}.ply is left out: no folder named {name} holds photographs')
    if not scenes:
        raise UserError(f'{source}: has no scan such as Barn.ply with photographs in a folder Barn')
    return scenes


def _one_scan_at_a_time() -> Callable[[_Scene], Scan]:
    """A reader for the writer's threads, which come to the scenes in order."""
    lock = Lock()

    @lru_cache(maxsize=1)
    def read(scene: _Scene) -> Scan | UserError:
        try:
            return Scan.read(scene.scan, scene.crop())
        except UserError as error:  # kept, or each photograph would read the bad file again
            return error

    def load(scene: _Scene) -> Scan:
        with lock:
            scan = read(scene)
        if isinstance(scan, UserError):
            raise UserError(str(scan))
        return scan

    return load


def _place(
    scene: _Scene, log: Path, camera: Intrinsics | None, load: Callable[[_Scene], Scan]
) -> list[_Pair]:
    poses = read_log(log)
    if len(poses) != len(scene.photos):
        raise UserError(f'{log}: {len(poses)} poses, but {len(scene.photos)} photographs')
    if scene.alignment is None:
        raise UserError(f'{log}: needs {scene.name}_trans.txt, which places its poses in the scan')
    alignment, placed = read_alignment(scene.alignment), []
    for photo, pose in zip(scene.photos, poses, strict=True):
        if pose is not None:
            pose = alignment @ pose
            pose[:3, :3] /= np.cbrt(np.linalg.det(pose[:3, :3]))  # Depths are then in metres.
            placed.append((photo, pose))
    lens = camera or fit_focal(load(scene), placed, scene.name)
    return [_Pair(photo, pose, lens) for photo, pose in placed]


def _match(scene: _Scene, embed: matching.Embed, scan: Scan, least: float) -> Iterator[_Pair]:
    crop = scene.crop()
    views = matching.survey(scan, 2 if crop is None else crop.axis)
    if not views:
        raise UserError(f'{scene.scan}: no rendered view shows {MIN_POINTS} of its points')
    vectors = np.stack([embed(image) for _, image in views])
    for photo in tqdm(scene.photos, f'Matching {scene.name}', unit='photo', disable=None):
        similarity = vectors @ embed(read_color(photo))
        if similarity.max() >= least:
            pose = views[similarity.argmax()][0]
            yield _Pair(photo, pose, matching.FOCAL, float(similarity.max()))


def _convert(scene: _Scene, pair: _Pair, name: str, load: Callable[[_Scene], Scan]) -> Frame:
    scan, color = load(scene), read_color(pair.photo)
    height, width = color.shape[:2]
    if isinstance(pair.camera, Intrinsics):
        pair.camera.check_image(width, height, pair.photo)
        shot = Shot(pair.camera.matrix, pair.pose, height, width)
    else:
        shot = Shot(centred(pair.camera, height, width), pair.pose, height, width)
    indices, pixels = scan.seen(shot)
    if len(indices) < MIN_POINTS:
        raise UserError(f'{pair.photo}: sees {len(indices)} points; {MIN_POINTS} are needed')
    chosen = sample_indices(len(indices), name)
    indices, (u, v) = indices[chosen], pixels[:, chosen]
    points = (OPTICAL_TO_CLOUD @ shot.optical(scan.points[indices])).T
    to_scan = pair.pose.copy()
    to_scan[:3, :3] = pair.pose[:3, :3] @ OPTICAL_TO_CLOUD.T
    notes = dict(scene=scene.name, posed=pair.similarity is None, to_scan=to_scan.tolist())
    colors = color[v, u]  # As in any indoor set, a point has the colour of its pixel.
    if pair.similarity is not None:
        notes['similarity'], colors = pair.similarity, scan.colors[indices]
    cloud = np.hstack([points, colors / 255])
    return Frame(encode_color(color, pair.photo), cloud, make_camera(shot.intrinsics), notes=notes)
