"""Descriptions of stimuli, which RSA, encoding and deconvolution share: attributes, tables and networks' layers."""
