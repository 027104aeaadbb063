"""From a folder of images to the frames of an indoor set."""

from functools import partial
from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.camera import make_camera
from pimae.io.images import IMAGE_ENDINGS, encode_color
from pimae.io.intrinsics import Calibration, parse_calibration
from pimae.io.labels import MAX_BOXES, Label, read_labels
from pimae.io.ply import encode_ply
from pimae.io.poses import unit_vector
from pimae.io.text import list_files
from pimae.prepare.indoor import Frame, Objects, write_indoor_set
from pimae.prepare.levelling import find_up, level_rotation
from pimae.prepare.objects import image_box, upright_box
from pimae.prepare.rgbd import names
from pimae.prepare.rgbd.capture import Capture, read_capture
from pimae.prepare.rgbd.names import Key
from pimae.prepare.rgbd.options import Options
from pimae.prepare.rgbd.pairing import Pair, pair_images
from pimae.prepare.rgbd.sidecars import Sidecars
from pimae.prepare.rgbd.split import hold_out
from pimae.prepare.rgbd.summary import print_summary
from pimae.prepare.writer import Task

_SIDECARS = ('camera', 'depth camera', 'pose', 'trajectory', 'gravity')
_RECIPE = (
    'depth_unit',
    'max_depth',
    'gravity',
    'world_gravity',
    'label_frame',
    'val_fraction',
    'ply',
)


def prepare_rgbd(source: Path, out: Path, options: Options) -> None:
    """Write the frames below ``source`` as an indoor set, and print what was found."""
    files = [path.relative_to(source) for path in list_files(source)]
    pairing = pair_images(source, files, options.color, options.depth)
    pairs = pairing.pairs
    labels, strays = _labels_by_frame(options.labels, pairs) if options.labels else ({}, [])
    converter = Converter(source, Sidecars(source, files, pairs), labels, options)
    converter.check(pairs)
    counted = [not labels or pair.key in labels for pair in pairs]
    held_out = hold_out([pair.recording for pair in pairs], counted, options.val_fraction)
    tasks = [converter.task(p, 'val' if i in held_out else 'train') for i, p in enumerate(pairs)]
    write_indoor_set(
        out,
        tasks,
        converter.classes,
        recipe={'kind': 'rgbd'} | {name: getattr(options, name) for name in _RECIPE},
        source=source,
        faults=pairing.faults + strays,
        report=partial(print_summary, classes=converter.classes, unused=pairing.unused),
    )


def _labels_by_frame(path: Path, pairs: list[Pair]) -> tuple[dict[Key, list[Label]], list[str]]:
    """Each labelled frame's boxes, and a message for each name that is no frame's."""
    known = {names.key(pair.name): pair.key for pair in pairs} | {p.key: p.key for p in pairs}
    labels: dict[Key, list[Label]] = {}
    strays = []
    for name, boxes in read_labels(path).items():
        is_file = name.lower().endswith((*IMAGE_ENDINGS, '.ply'))
        key = known.get(names.key(name.rpartition('.')[0] if is_file else name))
        if key is None:
            strays.append(f'{path}: no frame is called {name!r}; names are like {pairs[0].name!r}')
        elif len(boxes := labels.get(key, []) + boxes) > MAX_BOXES:
            raise UserError(f'{path}: frame {name} is over the limit of {MAX_BOXES} boxes')
        else:
            labels[key] = boxes
    if not labels:
        raise UserError(strays[0])
    return labels, strays


class Converter:
    """Knows each frame's camera, its upward direction and its labels."""

    def __init__(
        self, source: Path, sidecars: Sidecars, labels: dict[Key, list[Label]], options: Options
    ) -> None:
        self.source, self.sidecars, self.labels, self.options = source, sidecars, labels, options
        self.classes = sorted({label.name for boxes in labels.values() for label in boxes})
        self.given = parse_calibration(options.intrinsics) if options.intrinsics else None
        self.is_table = bool(options.labels and options.labels.is_file())
        self.down, self.world_down = (
            None if values is None else unit_vector(values, option)
            for values, option in (
                (options.gravity, '--gravity'),
                (options.world_gravity, '--world-gravity'),
            )
        )

    def check(self, pairs: list[Pair]) -> None:
        """Stop at once for what would spoil every frame."""
        if self.world_down is not None and not any(map(self.sidecars.is_posed, pairs)):
            raise UserError(f'{self.source}: --world-gravity needs poses, and it has none')
        faults = []
        for pair in pairs[:: len(pairs) // 100 + 1]:
            try:
                self.calibration(pair)
                return
            except UserError as error:
                faults.append(str(error))
        raise UserError(faults[0])

    def task(self, pair: Pair, split: str) -> Task[Frame]:
        inputs = [self.source / pair.color, self.source / pair.depth]
        inputs += [path for kind in _SIDECARS for path in self.sidecars.files(kind, pair)]
        # By value, so that mending one row of a table leaves the other frames as they are.
        boxes = self.labels.get(pair.key, [])
        cameras = (self.given.color, self.given.depth) if self.given else ()
        settings = [
            pair.key in self.labels,
            [(box.name, box.centre.tolist(), box.edges.tolist()) for box in boxes],
            [camera.matrix.tolist() for camera in cameras if camera],
            self.given and self.given.depth_unit,
        ]
        return Task(pair.name, split, partial(self._convert, pair), inputs, str(settings))

    def calibration(self, pair: Pair) -> tuple[Calibration, float | str]:
        """A frame's cameras and depth unit, from the options or else from the files."""
        calibration = self.given or self.sidecars.calibration(pair)
        unit = self.options.depth_unit or calibration.depth_unit
        if unit is None:
            raise UserError(
                f'{calibration.color.origin} states no depth unit. Give --depth-unit in metres per '
                'step: 0.001 for millimetres, 0.0002 for TUM, 0.00025 for the L515, or sunrgbd'
            )
        return calibration, unit

    def _stated_up(self, pair: Pair) -> tuple[np.ndarray | None, str | None]:
        """Up in the optical frame according to the options or the files, and what gave it."""
        down, world_down = self.down, self.world_down
        if down is None and world_down is None:
            down, world_down = self.sidecars.gravity(pair)
        if down is not None:
            return -down, 'gravity'
        # A pose alone says nothing: many trackers take the first camera as their world.
        if world_down is None or (rotation := self.sidecars.world_rotation(pair)) is None:
            return None, None
        return unit_vector(-world_down @ rotation, pair.name), 'pose'

    def level(
        self, pair: Pair, capture: Capture, calibration: Calibration
    ) -> tuple[np.ndarray, dict]:
        """Turn the capture's points upright in place. Returns the (3, 3) rotation, and notes."""
        _, points, image_up, too_far = capture
        floor = find_up(points[:, :3], image_up)
        up, levelling = self._stated_up(pair)
        warnings = ['distortion'] if calibration.color.distorted else []
        if up is None and floor is not None:
            up, levelling = floor, 'floor'
            warnings += ['poses'] if self.sidecars.is_posed(pair) else []
        elif up is not None and floor is not None and up @ floor < np.cos(np.radians(15)):
            warnings.append('floor')
        notes = {
            'levelling': levelling,
            'median_depth': round(float(np.median(points[:5000, 2])), 3),
            'too_far': too_far,
            'warnings': warnings,
        }
        rotation = level_rotation(image_up if up is None else up)
        points[:, :3] = np.einsum('ij,jn->in', rotation, points[:, :3].T.copy()).T
        return rotation, notes

    def _convert(self, pair: Pair) -> Frame:
        color_path, depth_path = self.source / pair.color, self.source / pair.depth
        calibration, unit = self.calibration(pair)
        capture = read_capture(
            color_path, depth_path, calibration, unit, self.options.max_depth, pair.name
        )
        color, points = capture.color, capture.points
        rotation, notes = self.level(pair, capture, calibration)
        notes |= {'source': pair.color.as_posix(), 'depth_unit': unit}
        camera = make_camera(calibration.color.matrix, rotation)
        objects = self._objects(pair, rotation, camera, color.shape[:2])
        files = {f'ply/{pair.name}.ply': encode_ply(points)} if self.options.ply else {}
        return Frame(encode_color(color, color_path), points, camera, objects, notes, files)

    def _objects(
        self, pair: Pair, rotation: np.ndarray, camera: np.ndarray, size: tuple[int, ...]
    ) -> Objects | None:
        if pair.key not in self.labels:
            return None
        labels = self.labels[pair.key]
        turn = rotation if self.options.label_frame == 'camera' else np.eye(3)
        boxes, outlines = np.empty((len(labels), 7)), np.empty((len(labels), 4))
        for index, label in enumerate(labels):
            # A table's boxes are upright by definition, whatever frame their centres are in.
            edges = label.edges if self.is_table else label.edges @ turn.T
            boxes[index] = upright_box(turn @ label.centre, edges, label.origin)
            outline = image_box(boxes[index], camera, *size)
            if outline is None:
                raise UserError(f'{label.origin}: the box is out of view. Is --label-frame right?')
            outlines[index] = outline
        return Objects(np.array([self.classes.index(b.name) for b in labels]), boxes, outlines)
