"""Boxes in a cloud, in an image, or in the space in front of one camera."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmdet3d.datasets.transforms import LoadPointsFromFile
from mmdet3d.structures import Box3DMode, DepthInstance3DBoxes
from mmengine.config import ConfigDict
from mmengine.dataset import Compose, pseudo_collate
from scipy.spatial.transform import Rotation

from pimae.errors import UserError
from pimae.inference.building import vetted
from pimae.inference.observation import Observation
from pimae.inference.options import Options
from pimae.inference.predictor import Prediction, Predictor
from pimae.models.detections import Detected, read_detections
from pimae.visualization.clouds import draw_cloud, outlines, paint
from pimae.visualization.overlays import draw_boxes_2d, draw_on_image, top_view
from pimae.visualization.page import figure_pixels

# Steps that read labels, or that in a test leave the frame as it is.
_IDLE_STEPS = ('LoadAnnotations', 'GlobalAlignment', 'GlobalRotScaleTrans', 'RandomFlip3D')


@dataclass(frozen=True)
class Detections(Prediction):
    """T objects, best first. The kind of box that a model does not give is ``None``.

    Attributes:
        classes, scores: Each object's class name, and (T,) scores.
        detected: The boxes as the model gave them, upright and in metres.
    """

    classes: list[str]
    detected: Detected

    @property
    def scores(self) -> np.ndarray:
        return self.detected.scores

    @property
    def boxes_2d(self) -> np.ndarray | None:
        """(T, 4) left, top, right and bottom in pixels."""
        return self.detected.boxes_2d

    @property
    def centres(self) -> np.ndarray | None:
        """(T, 3), the middle of each box."""
        boxes = self.detected.boxes
        return None if boxes is None else self.observation.placement.to_input(boxes[:, :3])

    @property
    def sizes(self) -> np.ndarray | None:
        """(T, 3) length, width and height."""
        boxes = self.detected.boxes
        return None if boxes is None else boxes[:, 3:6] / self.observation.placement.unit

    @property
    def rotations(self) -> np.ndarray | None:
        """(T, 3, 3); the columns point along each box's length (its front), width and height."""
        if (boxes := self.detected.boxes) is None:
            return None
        turns = [Rotation.from_euler('z', yaw).as_matrix() for yaw in boxes[:, 6]]
        return self.observation.placement.rotation.T @ np.reshape(turns, (-1, 3, 3))

    def _objects(self) -> list[dict[str, Any]]:
        columns = {'class': np.array(self.classes), 'score': self.scores, 'box_2d': self.boxes_2d}
        columns |= {'centre': self.centres, 'size': self.sizes, 'rotation': self.rotations}
        boxes, upright = self.detected.boxes, np.eye(3)
        if boxes is not None and np.array_equal(self.observation.placement.rotation, upright):
            columns['yaw'] = boxes[:, 6]
        known = {key: values.tolist() for key, values in columns.items() if values is not None}
        return [dict(zip(known, row, strict=True)) for row in zip(*known.values(), strict=True)]

    def record(self) -> dict[str, Any]:
        place = {}
        if self.detected.boxes is not None:
            place = self._frame_record() | {'box_origin': 'centre'}
        return super().record() | place | {'objects': self._objects()}

    def table(self) -> list[list]:
        objects = self._objects()
        if not objects:
            return [['No object reached --min-score']]
        keys = [key for key in ('score', 'centre', 'size', 'box_2d') if key in objects[0]]
        rows = [
            [one['class'], *(', '.join(f'{x:.2f}' for x in np.ravel(one[key])) for key in keys)]
            for one in objects
        ]
        return [['class', *keys], *rows]

    def scene(self) -> np.ndarray | None:
        if self.observation.cloud is None or self.detected.boxes is None:
            return None
        return np.vstack([paint(*self.observation.cloud), outlines(self.detected.boxes)])

    def pictures(self) -> dict[str, np.ndarray]:
        color, cloud, camera = (
            self.observation.color,
            self.observation.cloud,
            self.observation.camera,
        )
        names = [f'{c} {score:.2f}' for c, score in zip(self.classes, self.scores, strict=True)]
        boxes, nothing, pictures = self.detected.boxes, np.empty((0, 3)), {}
        if boxes is None:
            assert color is not None and self.boxes_2d is not None
            return {'Boxes on the image': draw_boxes_2d(color, self.boxes_2d, names)}
        if color is not None and camera is not None:
            pictures['Boxes on the image'] = draw_on_image(color, camera, nothing, boxes, names)
        if (scene := self.scene()) is not None:
            pictures['Boxes in the cloud'] = draw_cloud(scene)
        above = top_view(nothing if cloud is None else cloud.positions, boxes, names)
        return pictures | {'From above': figure_pixels(above)}


class _Detector(Predictor):
    """Runs the config's own test pipeline, with a frame in memory in place of its first step."""

    takes = ('min_score',)
    min_score = 0.25

    def __init__(self, module: Any, config: ConfigDict, classes: Sequence[str]):
        super().__init__(module, config, classes)
        if not self.classes or not self._dataset.get('pipeline'):
            raise UserError('a detector needs its class names and its test pipeline')
        self._loader, *steps = _test_steps(self._dataset['pipeline'])
        self._pipeline = Compose(vetted(steps))

    def _run(self, batch: list[Observation], context: Options) -> list[Detections]:
        data = pseudo_collate([self._pipeline(self._loaded(one)) for one in batch])
        least = self.min_score if context.min_score is None else context.min_score
        found = [read_detections(sample, least) for sample in self.module.test_step(data)]
        return [
            Detections(one, [self.classes[label] for label in detected.labels], detected)
            for one, detected in zip(batch, found, strict=True)
        ]

    def _loaded(self, observation: Observation) -> dict:
        """What the pipeline's first step would have made of the frame's files."""
        raise NotImplementedError


def _test_steps(pipeline: Sequence[dict]) -> Iterator[dict]:
    for step in pipeline:
        if step['type'] == 'MultiScaleFlipAug3D':
            yield from _test_steps(step['transforms'])
        elif step['type'] == 'PointSample':  # It would draw other points on every run.
            yield dict(type='pimae.SamplePoints', count=step['num_points'], seed=0)
        elif step['type'] not in _IDLE_STEPS:
            yield step


class _PointsInMemory(LoadPointsFromFile):
    def _load_points(self, pts_filename: Any) -> np.ndarray:
        return pts_filename


class IndoorDetector(_Detector):
    task = '3D detection'
    needs = ('points',)

    def __init__(self, module: Any, config: ConfigDict, classes: Sequence[str]):
        super().__init__(module, config, classes)
        kept = self._loader.keys() & {'use_dim', 'shift_height', 'use_color'}
        self._points = _PointsInMemory('DEPTH', **{key: self._loader[key] for key in kept})
        self._color_scale = 255 if 'ScanNet' in self._dataset.get('type', '') else 1

    def _prepare(self, observation: Observation) -> Observation:
        if observation.cloud and observation.cloud.colors is None and max(self._points.use_dim) > 2:
            raise UserError(f'{observation.name}: has no colours, and this model reads them')
        return observation

    def _loaded(self, observation: Observation) -> dict:
        assert observation.cloud is not None
        positions, colors = observation.cloud
        colors = np.zeros_like(positions) if colors is None else colors * self._color_scale
        points = np.hstack([positions, colors], dtype=np.float32)
        boxes = dict(box_type_3d=DepthInstance3DBoxes, box_mode_3d=Box3DMode.DEPTH)
        return self._points(dict(lidar_points=dict(lidar_path=points), **boxes))


class CameraDetector(_Detector):
    task = 'monocular 3D detection'
    needs = ('color',)
    min_score = 0.0  # The model's `test_cfg` has its own, on the class alone.

    def _begin(self, options: Options) -> Options:
        if options.intrinsics is None and options.camera is None:
            raise UserError(f'a model for {self.task} needs --intrinsics or --camera')
        return options

    def _prepare(self, observation: Observation) -> Observation:
        matrix = self._loaded(observation)['cam2img']
        if not np.allclose(np.tril(matrix[:, :3], -1), 0, atol=1e-6) or min(np.diag(matrix)) <= 0:
            raise UserError(f'{observation.name}: this model needs a camera K [I | t], not turned')
        return observation

    def _loaded(self, observation: Observation) -> dict:
        camera = observation.camera
        assert camera is not None
        optical = np.column_stack([camera[:, :3] @ observation.placement.rotation, camera[:, 3]])
        return dict(img=observation.color, cam2img=optical)


class ImageDetector(_Detector):
    task = '2D detection'
    needs = ('color',)

    def _loaded(self, observation: Observation) -> dict:
        assert observation.color is not None
        image, size = (
            np.ascontiguousarray(observation.color[..., ::-1]),
            observation.color.shape[:2],
        )
        return dict(
            img=image, img_shape=size, ori_shape=size, img_id=0, img_path=None, instances=[]
        )
