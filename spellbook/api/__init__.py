"""The JSON API. It has no route that decides, reports a step done or closes an incident."""
