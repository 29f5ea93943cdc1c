"""The life of a run: admission, the queue, its agent, approvals and stop. Responses run on this too."""
