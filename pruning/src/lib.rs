//! Token estimates, tool-result pruning and image cleanup for model prompts.
