"""LangGraph's server protocol, as a layer over this site's runs and reviews."""
