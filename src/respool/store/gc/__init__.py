"""The queries of clean-up and of `doctor`. Each that removes is one short transaction, which leaves the data whole."""
