"""Each task's answer against that of its data set, which is the route of `pimae test`."""

import numpy as np
import pytest
import torch
from mmdet3d.structures import CameraInstance3DBoxes
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import pimae
from pimae.engine.pictures import PictureHook
from pimae.errors import UserError
from pimae.inference.attention import attention_weights, last_call
from pimae.layers.transformer import Attention
from pimae.prepare.kitti import prepare_kitti
from tests.inference.helpers import (
    CLASSES,
    assert_best_of,
    save_checkpoint,
    scored_sample,
    scored_set,
    small_config,
    votenet_config,
)
from tests.kitti_fixtures import write_kitti
from tests.prepare import scene

TRAIN = dict(ann_file='sunrgbd_infos_train.pkl')


@pytest.mark.parametrize('task', ['3detr', 'groupfree3d'])
def test_indoor_boxes_equal_the_data_sets_and_lie_in_the_cameras_frame(
    task, model, frame, prepared
):
    detector = model(task)
    scored = scored_sample(detector, scored_set(detector, prepared, **TRAIN)).pred_instances_3d
    boxes = torch.cat([scored.bboxes_3d.gravity_center, scored.bboxes_3d.tensor[:, 3:]], 1)
    result = detector.predict(**frame, min_score=0)
    assert_best_of(
        result, boxes, result.detected.boxes, scored.scores_3d, scored.labels_3d, CLASSES
    )

    upright = result.detected.boxes
    assert np.allclose(result.centres @ scene.pose().T, upright[:, :3], atol=0.03)
    front, _, top = (scene.pose() @ result.rotations).transpose(2, 0, 1)
    assert np.allclose(top, (0, 0, 1), atol=0.01)
    assert np.allclose(front[:, 0] + 1j * front[:, 1], np.exp(1j * upright[:, 6]), atol=0.01)

    stored = detector.predict(points=prepared / 'points/0000.bin', min_score=0)
    assert np.array_equal(stored.centres, upright[:, :3])
    least = float(np.median(result.scores))
    assert detector.predict(**frame, min_score=least).classes == [
        name for name, score in zip(result.classes, result.scores, strict=True) if score >= least
    ]


def test_the_hosts_votenet_answers_alike_on_every_run(prepared, tmp_path):
    cfg = votenet_config()
    cfg.model.test_cfg.score_thr = 0
    detector = pimae.load(save_checkpoint(tmp_path / 'votenet.pth', cfg), 'cpu')
    points = prepared / 'points/0000.bin'
    first, second = (detector.predict(points=points, min_score=0) for _ in range(2))
    assert len(first.classes) and first.record() == second.record()


def test_2d_boxes_equal_the_data_sets(model, frame, prepared):
    detector = model('detr')
    scored = scored_sample(detector, scored_set(detector, prepared, split='train')).pred_instances
    result = detector.predict(color=frame['color'], min_score=0)
    assert_best_of(result, scored.bboxes, result.boxes_2d, scored.scores, scored.labels, CLASSES)
    assert result.centres is None and 'frame' not in result.record()


def test_monocular_boxes_equal_the_data_sets(model, tmp_path):
    source = write_kitti(tmp_path / 'raw')
    image, camera = source / 'training/image_2/000000.png', source / 'training/calib/000000.txt'
    Image.fromarray(scene.render((124, 38))[1]).save(image)
    prepare_kitti(source, tmp_path / 'set')
    detector = model('monodetr')
    sample = scored_sample(detector, scored_set(detector, tmp_path / 'set'))
    result, scored = detector.predict(color=image, camera=camera), sample.pred_instances_3d
    boxes_2d = sample.pred_instances.bboxes
    assert_best_of(result, boxes_2d, result.boxes_2d, scored.scores_3d, scored.labels_3d, CLASSES)

    boxes: CameraInstance3DBoxes = scored.bboxes_3d[scored.scores_3d.argmax().item()]
    signs = np.stack(np.meshgrid(*[(-0.5, 0.5)] * 3), -1).reshape(-1, 3)
    corners = result.centres[0] + signs * result.sizes[0] @ result.rotations[0].T
    assert np.ptp(corners, axis=0).min() > 0.01
    assert np.abs(corners[:, None] - boxes.corners[0].numpy()).max(2).min(0).max() < 1e-3

    [logged] = PictureHook(min_score=0)._detections(sample, {}, 0, CLASSES)
    assert np.array_equal(logged, result.pictures()['Boxes on the image'])

    with pytest.raises(UserError, match='needs --intrinsics or --camera'):
        detector.predict(color=image)
    with pytest.raises(UserError, match='not turned'):
        detector.predict(color=image, camera=np.eye(4)[[0, 2, 1]])


def test_features_equal_the_data_sets(model, frame, prepared):
    encoder = model('pretrain')
    batch = scored_set(encoder, prepared, **TRAIN).__getitems__([0])
    with torch.no_grad():
        batch = encoder.module.data_preprocessor(batch)
        expected = encoder.module(**batch, mode='tensor')
    result = encoder.predict(**frame)
    assert np.allclose(result.frame, expected.cls[0], atol=1e-5)
    assert np.allclose(result.patches.reshape(88, -1), expected.tokens.image[0], atol=1e-5)
    assert np.allclose(result.groups, expected.tokens.points[0], atol=1e-5)
    assert np.allclose(result.points @ scene.pose().T, batch['frames'].points[0], atol=0.05)
    assert np.allclose(result.point_features(result.centres), result.groups, atol=1e-3)
    assert result.point_features().shape == (1024, 96)
    assert np.allclose(result.point_to_image.sum((1, 2)), 1) and len(result.point_to_image) == 64
    assert np.allclose(result.image_to_point.sum(2), np.ones((8, 11)))


def test_either_modality_alone_gives_features(model, frame, prepared, tmp_path):
    encoder = model('pretrain')
    image, cloud = encoder.predict(frame['color']), encoder.predict(points=scene.cloud(prepared))
    assert image.groups is None and cloud.patches is None and cloud.point_to_image is None
    assert [*image.pictures(), *cloud.pictures()] == [
        'Patch features by PCA',
        'Point features by PCA',
    ]
    assert not np.allclose(image.frame, cloud.frame)

    cfg = small_config('pretrain')
    cfg.merge_from_dict({'model.backbone.image': None, 'model.heads': dict(image=None, cross=None)})
    one_branch = pimae.load(save_checkpoint(tmp_path / 'points.pth', cfg), 'cpu')
    assert one_branch.predict(**frame).patches is None
    with pytest.raises(UserError, match='needs --points, or --color with --depth'):
        one_branch.predict(frame['color'])


def test_attention_weights_are_those_of_torch():
    attention, reference = Attention(8, 2), torch.nn.MultiheadAttention(8, 2, batch_first=True)
    reference.in_proj_weight, reference.in_proj_bias = attention.qkv.weight, attention.qkv.bias
    x, bias = 3 * torch.randn(1, 7, 8), torch.randn(1, 2, 7, 7)
    with last_call(attention) as call:
        attention(x, x, x, bias)
    expected = reference(x[:, :3], x[:, 3:], x[:, 3:], attn_mask=bias[0, :, :3, 3:])[1]
    found = attention_weights(attention, call.args, slice(3), slice(3, None))
    assert torch.allclose(found, expected, atol=1e-6) and not attention._forward_hooks


def test_completion_keeps_the_measured_points_in_any_unit_and_place(model, frame, prepared):
    completer, points = model('obitonet'), scene.cloud(prepared)[:3000, :3].astype(float)
    color = np.array(Image.open(frame['color']))
    camera = np.array([[128, 0, 79.5], [0, 128, 59.5], [0, 0, 1]]) @ scene.pose().T @ np.eye(3, 4)
    result = completer.predict(color, points=points, camera=camera)
    assert np.allclose(result.points, completer.module.complete(points, color, camera), atol=1e-5)
    assert np.allclose(result.attention.sum((1, 2)), np.ones(16)) and len(result.pictures()) == 3

    shift = np.array([5e8, -2e8, 3e5])  # millimetres, as in a survey
    camera[:, 3] = -camera[:, :3] @ shift
    far = completer.predict(color, points=1000 * points + shift, camera=camera)
    assert np.allclose(far.measured, 1000 * points + shift, rtol=0, atol=1e-4)
    assert np.allclose((far.centres - shift) / 1000, result.centres, atol=1e-2)


def test_few_shot_probabilities_are_those_of_scikit_learn_on_the_data_sets_features(
    model, tmp_path
):
    rng, classifier = np.random.default_rng(0), model('fewshot')
    tints = dict(blue=(0, 0, 200), green=(0, 200, 0), red=(200, 0, 0))
    for name, tint in tints.items():
        for index in range(3):
            pixels = np.uint8(rng.integers(50, size=(40, 50, 3)) + tint)
            scene.save(tmp_path / f'examples/{name}/{index}.png', pixels)
    (tmp_path / 'examples/train.txt').write_text('\n'.join(tints))
    batch = scored_set(classifier, tmp_path / 'examples', split='train').__getitems__(range(9))
    with torch.no_grad():
        features = normalize(classifier.module(**classifier.module.data_preprocessor(batch)))
    expected = LogisticRegression(tol=1e-8).fit(features, batch['labels']).predict_proba(features)

    examples = tmp_path / 'examples'
    results = list(classifier.predict_all(color=examples, examples=examples))
    assert [result.label for result in results] == np.repeat(list(tints), 3).tolist()
    found = [[result.probabilities[name] for name in tints] for result in results]
    assert np.allclose(found, expected, atol=1e-3)
    arrays = {name: [np.full((9, 9, 3), tint, np.uint8)] for name, tint in tints.items()}
    assert classifier.predict(examples / 'red/0.png', examples=arrays).label == 'red'
    with pytest.raises(UserError, match='in no class folder'):
        classifier.predict(examples / 'red/0.png', examples=examples / 'red')


@pytest.mark.gpu
@pytest.mark.parametrize('task', ['pretrain', '3detr', 'obitonet'])
def test_a_gpu_gives_the_answer_of_the_cpu(task, checkpoint, model, frame):
    found, expected = (m.predict(**frame) for m in (pimae.load(checkpoint(task)), model(task)))
    field = dict(pretrain='frame', obitonet='centres').get(task, 'scores')
    assert np.allclose(getattr(found, field)[:3], getattr(expected, field)[:3], atol=2e-2)
    assert found.pictures().keys() == expected.pictures().keys()
