"""Recording agents that work in their own terminals. Their hooks give the moments, their transcripts the words."""
