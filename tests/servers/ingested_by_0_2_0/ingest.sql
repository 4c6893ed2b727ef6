BEGIN TRANSACTION;
CREATE TABLE position (json text);
INSERT INTO "position" VALUES('{"columns": {"id": "INTEGER", "version": "INTEGER"}, "shape": "e40c3771cc7b4e776605d8a4", "floor": "40000", "full": null, "day": "2024-03-01", "number": 2, "renames": {".draft-117a3eabf5c449a3b823e6114e8cfb64": "2024-03-01/000002.parquet"}}');
CREATE TABLE seen (digest blob primary key, times integer) without rowid;
INSERT INTO "seen" VALUES(X'6F054256DE11659A1D301B9E2FB1D7FB',1);
COMMIT;
