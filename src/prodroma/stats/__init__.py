"""Statistics on plain arrays. Nothing here knows of Alzheimer's disease."""
