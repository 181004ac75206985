//! Memory for agent runtimes and chat gateways.
