"""Score-based learning of a general DAG."""
