-- The plan that a call was allowed with. It runs only while its files are as that plan saw them.
ALTER TABLE open_calls ADD COLUMN plan TEXT;
