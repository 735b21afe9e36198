BEGIN TRANSACTION;
CREATE TABLE store (
    -- 'prefix' represents the doc's 'namespace'
    prefix text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    updated_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP, expires_at TIMESTAMP, ttl_minutes REAL,
    PRIMARY KEY (prefix, key)
);
INSERT INTO "store" VALUES('notes','own',X'7B2274657874223A2266726F6D206F776E227D','2026-12-30 00:25:53','2026-12-30 00:25:53',NULL,NULL);
INSERT INTO "store" VALUES('settings.own','tone',X'7B2274657874223A226368616E676564227D','2026-12-30 00:25:53','2026-12-30 00:25:53',NULL,NULL);
INSERT INTO "store" VALUES('notes','none',X'7B2274657874223A2266726F6D206E6F6E65227D','2026-12-30 00:25:53','2026-12-30 00:25:53',NULL,NULL);
INSERT INTO "store" VALUES('settings.none','tone',X'7B2274657874223A226368616E676564227D','2026-12-30 00:25:53','2026-12-30 00:25:53',NULL,NULL);
CREATE TABLE store_migrations (
                    v INTEGER PRIMARY KEY
                );
INSERT INTO "store_migrations" VALUES(0);
INSERT INTO "store_migrations" VALUES(1);
INSERT INTO "store_migrations" VALUES(2);
INSERT INTO "store_migrations" VALUES(3);
INSERT INTO "store_migrations" VALUES(4);
CREATE INDEX store_prefix_idx ON store (prefix);
CREATE INDEX idx_store_expires_at ON store (expires_at)
WHERE expires_at IS NOT NULL;
COMMIT;
