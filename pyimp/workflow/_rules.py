"""What ``r_compatible`` resolves to in the workflow."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """The choices in which pyimp's defaults depart from R's, beyond those of the component models.

    Attributes
    ----------
    r_stream : bool
        Draw from R's random stream.
    stratify : bool
        Keep the class shares in splits and folds.
    rarest_first : bool
        Let the built-in methods number the classes by size. Ties go to the first class, so in sorted order
        the result would depend on what the classes are called.
    weighted_sigmoid : bool
        Let the SVM's probabilities follow the class weights.
    condition_on_training : bool
        Fit the model of conditional importance on the training samples, not on the test samples.
    screen_all_modes : bool
        Let ``safealign`` look at every shared mode, not at B alone.
    """

    r_stream: bool = False
    stratify: bool = True
    rarest_first: bool = True
    weighted_sigmoid: bool = True
    condition_on_training: bool = True
    screen_all_modes: bool = True


R_RULES = Rules(
    r_stream=True,
    stratify=False,
    rarest_first=False,
    weighted_sigmoid=False,
    condition_on_training=False,
    screen_all_modes=False,
)
