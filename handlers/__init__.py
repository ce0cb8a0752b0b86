"""What comes in: webhook events, the runner API and pages."""
