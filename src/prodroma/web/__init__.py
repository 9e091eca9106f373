"""The local web app: requests in, pages and JSON out. It holds no statistics."""
