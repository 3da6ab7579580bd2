"""Making models. The run time never imports this package."""
