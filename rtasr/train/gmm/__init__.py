"""Maximum-likelihood training of the GMM-HMM, and its noise tables."""
