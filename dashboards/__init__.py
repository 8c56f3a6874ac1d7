"""The source of the Grafana dashboards in json/. `python -m dashboards` writes them."""
