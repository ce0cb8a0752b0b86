"""`flopgate adopt`: the pipeline file that serves Actions workflows without changing them.

A workflow is read for every value that its expressions may have. What only a run can tell is
never guessed in silence: it gets a note, which is also a comment in the file.
"""

from bot.adopt.files import workflow_files
from bot.adopt.writing import Adopted, adopt

__all__ = ["Adopted", "adopt", "workflow_files"]
