"""The samplers by name."""

from smoteopt_ray.samplers.adasyn import ADASYN_SAMPLER
from smoteopt_ray.samplers.borderline_smote import BORDERLINE_SMOTE_SAMPLER
from smoteopt_ray.samplers.class_weight import CLASS_WEIGHT_SAMPLER
from smoteopt_ray.samplers.identity import IDENTITY_SAMPLER
from smoteopt_ray.samplers.smote import SMOTE_SAMPLER
from smoteopt_ray.samplers.smote_enn import SMOTE_ENN_SAMPLER
from smoteopt_ray.samplers.undersampling import UNDERSAMPLING_SAMPLER

SAMPLERS = {
    "none": IDENTITY_SAMPLER,
    "smote": SMOTE_SAMPLER,
    "class-weight": CLASS_WEIGHT_SAMPLER,
    "borderline-smote": BORDERLINE_SMOTE_SAMPLER,
    "adasyn": ADASYN_SAMPLER,
    "undersampling": UNDERSAMPLING_SAMPLER,
    "smote-enn": SMOTE_ENN_SAMPLER,
}
