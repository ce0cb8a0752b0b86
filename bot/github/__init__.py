"""The one place that calls GitHub. It takes finished strings and returns model types."""
