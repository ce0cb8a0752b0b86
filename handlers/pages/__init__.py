"""The pages, as HTML or JSON from the same models. docs/pages.md lists them.

They read the database, and ask GitHub only which private repositories a viewer may see. Their
forms ask it for the person's rights, and then call the same operations as the API.
"""
