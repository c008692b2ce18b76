CREATE TABLE queries (
    sequence INTEGER PRIMARY KEY,
    record TEXT NOT NULL
);
