"""Stores and announcers on servers, a file each, and the few parts that they share.

A back end is imported only when its scheme is used, and is made anew in a forked child. It lets its
client's errors through, since `StoreHandle` words them. Every call to a server has a timeout.
"""
