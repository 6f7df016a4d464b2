"""The HTTP edge: the routes, what surrounds each request, the metrics and the web pages."""
