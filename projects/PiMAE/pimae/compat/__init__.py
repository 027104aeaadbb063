"""Repairs to the OpenMMLab stack, one file per cause. None loads before its target does."""

from pimae.compat.hook import repair_on_import

# Each module at fault, and the file here whose `repair(module)` mends it.
_REPAIRS = {
    'mmcv.utils.ext_loader': 'missing_extension',
    'mmcv.ops.furthest_point_sample': 'cuda_allocation',
    'mmcv.ops.knn': 'cuda_selection',
    'mmcv.ops.points_in_boxes': 'cuda_selection',
    'mmcv.ops.multi_scale_deform_attn': 'deformable_attention',
    'mmengine.logging.history_buffer': 'safe_checkpoints',
    'mmdet3d.evaluation.functional.indoor_eval': 'indoor_scores',
    'mmdet3d.evaluation.functional.kitti_utils': 'kitti_overlap',
    'mmdet3d.evaluation.functional.kitti_utils.eval': 'kitti_frames',
}


def install() -> None:
    """Repair the targets that are already imported, and each of the others when it is."""
    repair_on_import({target: f'{__name__}.{file}' for target, file in _REPAIRS.items()})
