import os

from hypothesis import settings

from bot.settings import FILE_VARIABLE, PLATFORM_VARIABLES, VARIABLES

# No test may find the database or the App of a real server.
for variable in (*VARIABLES, *PLATFORM_VARIABLES):
    os.environ.pop(variable, None)
os.environ[FILE_VARIABLE] = os.devnull

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
