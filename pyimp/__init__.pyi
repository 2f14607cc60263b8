from . import classifiers as classifiers
