"""Turns files into indexes. Internal to symserver: nothing here is a public interface."""
