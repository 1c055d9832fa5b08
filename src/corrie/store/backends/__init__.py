"""The stores and announcers, a file each, and the parts that they share.

A store implements `protocols.BlobStore`, and an announcer `announcer.Announcer`. To add one, write
its file here and list its URL scheme in `opening.py`.

A back end is imported only when its scheme is used, and is made anew in a forked child. It lets its
client's errors through, since `StoreHandle` turns them into `StoreError`. Every call to a server
has a timeout.
"""
