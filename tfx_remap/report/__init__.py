"""What a run did to the data, as JSON and as one HTML page."""
