"""An incident as an OpenTelemetry trace."""
