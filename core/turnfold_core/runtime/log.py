"""The logger that every part of turnfold writes to."""

import logging

log = logging.getLogger("turnfold")
