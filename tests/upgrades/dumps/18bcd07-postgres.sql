CREATE SCHEMA dumped_ledger;
CREATE TABLE dumped_ledger.guardednodes_entries (
    seq bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    parts text NOT NULL,
    kind text NOT NULL,
    key text NOT NULL,
    parent text COLLATE pg_catalog."C",
    status text DEFAULT 'none'::text NOT NULL,
    generation integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    sent integer DEFAULT 0 NOT NULL,
    spent integer DEFAULT 0 NOT NULL,
    unconfirmed integer DEFAULT 0 NOT NULL,
    redo integer DEFAULT 0 NOT NULL,
    repeats integer DEFAULT 0 NOT NULL,
    pruned integer DEFAULT 0 NOT NULL,
    decision text DEFAULT ''::text NOT NULL,
    rollback text DEFAULT ''::text NOT NULL,
    holder text,
    thread_id text,
    fingerprint text,
    error text,
    created_at double precision DEFAULT 0 NOT NULL,
    updated_at double precision DEFAULT 0 NOT NULL,
    started_at double precision DEFAULT 0 NOT NULL,
    first_sent_at double precision DEFAULT 0 NOT NULL,
    ended_at double precision DEFAULT 0 NOT NULL,
    lease_until double precision DEFAULT 0 NOT NULL,
    not_before double precision DEFAULT 0 NOT NULL,
    version bigint NOT NULL,
    history text DEFAULT ''::text NOT NULL,
    request bytea,
    result bytea,
    snapshot bytea
);
ALTER TABLE dumped_ledger.guardednodes_entries ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME dumped_ledger.guardednodes_entries_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE dumped_ledger.guardednodes_format (
    version integer NOT NULL
);
CREATE TABLE dumped_ledger.guardednodes_marks (
    id text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (3, '9457a2af-9ec8-418b-ac07-de76a9094543', 'a', '["done"]', 'irreversible', '9457a2af-9ec8-418b-ac07-de76a9094543', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6749 238659 2', 'done', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628302.557801, 1798628302.5620434, 1798628302.557255, 1798628302.557255, 0, 1798628304.557801, 0, 6682957693482895026, '{"at":1798628302.557801,"event":"intent","status":"running","attempt":1,"key":"9457a2af-9ec8-418b-ac07-de76a9094543","task":"960eaed6-cdee-f77a-8740-5e202859fe19","checkpoint":"1f2043fe-e0e8-6155-8000-edda146ace89","step":1}
{"at":1798628302.562043,"event":"succeeded","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a6726370742d33', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (1, '5b65c445-a041-4045-b996-d5cb9739c1c8', 'a', '["pruned"]', 'irreversible', '5b65c445-a041-4045-b996-d5cb9739c1c8', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 1, '', '', '2ccd1640cf9c 6749 238659 0', 'pruned', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628301.3212647, 1798628301.3264956, 1798628301.319986, 1798628301.319986, 0, 1798628303.3212647, 0, 7797823661252099022, '', NULL, NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (6, '3111d8af-2755-461a-9174-87faf6aa8a4d', 'a', '["denied"]', 'irreversible', '3111d8af-2755-461a-9174-87faf6aa8a4d', NULL, 'failed', 0, 1, 1, 0, 1, 0, 0, 0, '', '', '2ccd1640cf9c 6749 238659 5', 'denied', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'ConnectionError', 1798628302.7718167, 1798628302.819372, 1798628302.771206, 1798628302.771206, 1798628302.778732, 1798628304.7718167, 0, 5009375220838579491, '{"at":1798628302.771817,"event":"intent","status":"running","attempt":1,"key":"3111d8af-2755-461a-9174-87faf6aa8a4d","task":"12282529-f380-f9f7-8f76-ba032d106a40","checkpoint":"1f2043fe-e2f2-63bf-8000-d6a16028385a","step":1}
{"at":1798628302.778814,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
{"at":1798628302.819372,"event":"not_applied","status":"failed","attempt":1,"by":"root@vm","reason":"it is not at the far end"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (4, '8776da34-c5cc-4370-a58e-b59e902e361f', 'a', '["redone"]', 'irreversible', '8776da34-c5cc-4370-a58e-b59e902e361f', NULL, 'done', 0, 1, 1, 0, 0, 1, 0, 0, '', '', '2ccd1640cf9c 6749 238659 3', 'redone', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628302.6155896, 1798628302.666883, 1798628302.615008, 1798628302.615008, 0, 1798628304.6155896, 0, 5447536273654819153, '{"at":1798628302.615590,"event":"intent","status":"running","attempt":1,"key":"8776da34-c5cc-4370-a58e-b59e902e361f","task":"ee85f709-8fe7-eea1-9541-92416843281d","checkpoint":"1f2043fe-e16e-6301-8000-1822351748ea","step":1}
{"at":1798628302.626442,"event":"succeeded","status":"done","attempt":1}
{"at":1798628302.666883,"event":"redo","status":"done","attempt":1,"by":"root@vm","reason":"asked for again"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a6726370742d34', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (2, 'a15344ff-298d-4b92-b90c-5ca0e68a9c16', 'a', '["1"]', 'reversible', 'a15344ff-298d-4b92-b90c-5ca0e68a9c16', NULL, 'failed', 0, 2, 1, 1, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6749 238659 1', NULL, '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'Refused', 1798628301.4649107, 1798628302.4927993, 1798628302.483023, 1798628301.462257, 1798628302.477083, 1798628303.4838061, 0, 5994210485047526390, '{"at":1798628301.464911,"event":"intent","status":"running","attempt":1,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
{"at":1798628302.477197,"event":"lost","status":"in_doubt","attempt":1,"error":"its holder died, or lost its lease, before it recorded an outcome"}
{"at":1798628302.480343,"event":"not_applied","status":"failed","attempt":1,"by":"reconcile"}
{"at":1798628302.483806,"event":"intent","status":"running","attempt":2,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
{"at":1798628302.487327,"event":"refused","status":"failed","attempt":2,"error":"Refused"}
{"at":1798628302.492799,"event":"late_success","status":"failed","attempt":2,"of_attempt":1,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16","result":"bXNncGFjawCBqHJlY2VpcHRzkaZyY3B0LTI="}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (5, '6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4', 'a', '["refused"]', 'irreversible', '6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4', NULL, 'failed', 0, 1, 0, 1, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6749 238659 4', 'refused', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'Refused', 1798628302.710941, 1798628302.71805, 1798628302.710375, 1798628302.710375, 0, 1798628304.710941, 0, 7638338580304654575, '{"at":1798628302.710941,"event":"intent","status":"running","attempt":1,"key":"6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4","task":"bfed752d-2916-4e78-a03d-dae9b7e30ee2","checkpoint":"1f2043fe-e25c-600e-8000-4d836bf6c102","step":1}
{"at":1798628302.718050,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (7, '5f42a5c4-6f62-45ea-a8f7-9f1bacc71606', 'a', '["doubt"]', 'irreversible', '5f42a5c4-6f62-45ea-a8f7-9f1bacc71606', NULL, 'in_doubt', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6749 238659 6', 'doubt', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'ConnectionError', 1798628302.86578, 1798628302.872885, 1798628302.865288, 1798628302.865288, 1798628302.872828, 1798628304.86578, 0, 7230790031695806312, '{"at":1798628302.865780,"event":"intent","status":"running","attempt":1,"key":"5f42a5c4-6f62-45ea-a8f7-9f1bacc71606","task":"1187bfa3-c4e1-60df-2fc8-6915603b1817","checkpoint":"1f2043fe-e3d9-6945-8000-0608323fbad6","step":1}
{"at":1798628302.872885,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (8, 'd3881e66-d83a-4855-a846-a0e990e0312d', 'a', '["settled"]', 'irreversible', 'd3881e66-d83a-4855-a846-a0e990e0312d', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6749 238659 7', 'settled', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628302.975578, 1798628303.0729191, 1798628302.974976, 1798628302.974976, 1798628302.983071, 1798628304.975578, 0, 9033093956762264206, '{"at":1798628302.975578,"event":"intent","status":"running","attempt":1,"key":"d3881e66-d83a-4855-a846-a0e990e0312d","task":"8606a861-9449-4840-4355-3c3a65348e4f","checkpoint":"1f2043fe-e4e4-688b-8000-af70c19f026c","step":1}
{"at":1798628302.983130,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
{"at":1798628303.072919,"event":"applied","status":"done","attempt":1,"by":"root@vm","reason":"it is at the far end"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a762792068616e64', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (9, '8eb050c9-e56a-4170-ad79-88d9372c1491', 'a', '["killed"]', 'irreversible', '8eb050c9-e56a-4170-ad79-88d9372c1491', NULL, 'running', 0, 1, 0, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6749 238659 8', 'killed', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628303.1163964, 1798628303.1163964, 1798628303.116036, 1798628303.116036, 0, 1798628305.1163964, 0, 5003987716826156498, '{"at":1798628303.116396,"event":"intent","status":"running","attempt":1,"key":"8eb050c9-e56a-4170-ad79-88d9372c1491","task":"f272606f-7cf6-5e83-be1c-ef6d7735e9d9","checkpoint":"1f2043fe-e640-6f03-8000-93514efbf91a","step":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (11, 'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415', 'b', '["undoing"]', 'reversible', 'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415', NULL, 'undoing', 0, 1, 1, 0, 0, 0, 0, 0, 'rolling_back', 'b5c9bc2f84f04382af73a1681237d7ca', '2ccd1640cf9c 6871 238856 1', 'undoing', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628303.2447646, 1798628303.2736108, 1798628303.244508, 1798628303.244508, 0, 1798628305.2447646, 0, 6361672261320005408, '{"at":1798628303.244765,"event":"intent","status":"running","attempt":1,"key":"fdf0d5bc-ab8e-4d6d-9689-98df0dbea415","task":"bd9b16f0-8e4f-b5ad-c939-e5d4963b05ad","checkpoint":"1f2043fe-e7ae-620e-8002-edf9a6578422","step":3}
{"at":1798628303.249485,"event":"succeeded","status":"done","attempt":1}
{"at":1798628303.269396,"event":"rolling_back","status":"done","attempt":1}
{"at":1798628303.273611,"event":"undo","status":"undoing","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a6726370742d39', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (12, '1aff301f-a358-4299-af33-3bedb81220f8', 'c', '["undoing"]', 'reversible', '1aff301f-a358-4299-af33-3bedb81220f8', NULL, 'failed', 0, 1, 0, 1, 0, 0, 0, 0, 'rolling_back', 'b5c9bc2f84f04382af73a1681237d7ca', '2ccd1640cf9c 6871 238856 2', 'undoing', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'Refused', 1798628303.2573526, 1798628303.2693956, 1798628303.257071, 1798628303.257071, 0, 1798628305.2573526, 0, 8959585897029405077, '{"at":1798628303.257353,"event":"intent","status":"running","attempt":1,"key":"1aff301f-a358-4299-af33-3bedb81220f8","task":"7057b88e-c117-c263-9cc2-dccdc524a865","checkpoint":"1f2043fe-e7cf-664e-8003-a7c15ca5f1c8","step":4}
{"at":1798628303.261891,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
{"at":1798628303.269396,"event":"rolling_back","status":"failed","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (10, '9b85af86-ea5d-4c31-ac2a-61fa53ac18cd', 'a', '["undoing"]', 'reversible', '9b85af86-ea5d-4c31-ac2a-61fa53ac18cd', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, 'rolling_back', 'b5c9bc2f84f04382af73a1681237d7ca', '2ccd1640cf9c 6871 238856 0', 'undoing', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628303.2292378, 1798628303.2693956, 1798628303.227931, 1798628303.227931, 0, 1798628305.2292378, 0, 5712308952634049972, '{"at":1798628303.229238,"event":"intent","status":"running","attempt":1,"key":"9b85af86-ea5d-4c31-ac2a-61fa53ac18cd","task":"7c8cb50d-66a5-0fd7-1e6f-16664e5cb262","checkpoint":"1f2043fe-e783-6878-8001-ec9a30297dc0","step":2}
{"at":1798628303.235533,"event":"succeeded","status":"done","attempt":1}
{"at":1798628303.269396,"event":"rolling_back","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a6726370742d38', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (13, '026edc23-d6a7-4c72-8de9-8b0630362ddc', 'b:undo', '["undoing"]', 'undo', '026edc23-d6a7-4c72-8de9-8b0630362ddc', 'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415', 'running', 0, 1, 0, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6871 238856 3', 'undoing', NULL, NULL, 1798628303.2760289, 1798628303.2760289, 1798628303.275925, 1798628303.275925, 0, 1798628305.2760289, 0, 9012368657968395238, '{"at":1798628303.276029,"event":"intent","status":"running","attempt":1,"key":"026edc23-d6a7-4c72-8de9-8b0630362ddc","task":"4cb672a4-4bdb-61ce-3f4b-dacff0acec4b","checkpoint":"1f2043fe-e7ee-676e-8004-068a13595c9c","step":5}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (19, '86178d2f-c10b-48eb-90f3-90b845803537', 'b', '["mirrored"]', 'reversible', '86178d2f-c10b-48eb-90f3-90b845803537', NULL, 'undone', 0, 1, 1, 1, 0, 0, 0, 0, 'mirrored', '', '2ccd1640cf9c 6891 238885 1', 'mirrored', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628303.5494297, 1798628303.6920784, 1798628303.549099, 1798628303.549099, 0, 1798628305.5494297, 0, 8832873164436405213, '{"at":1798628303.549430,"event":"intent","status":"running","attempt":1,"key":"86178d2f-c10b-48eb-90f3-90b845803537","task":"9dd5c2b2-cc37-e3b9-b14e-cf9e244a2b19","checkpoint":"1f2043fe-ea93-634f-8002-aabf839bfc6f","step":3}
{"at":1798628303.555299,"event":"succeeded","status":"done","attempt":1}
{"at":1798628303.575058,"event":"committed","status":"done","attempt":1}
{"at":1798628303.635856,"event":"mirroring","status":"done","attempt":1}
{"at":1798628303.665169,"event":"undo","status":"undoing","attempt":1}
{"at":1798628303.671558,"event":"undone","status":"undone","attempt":1}
{"at":1798628303.692078,"event":"mirrored","status":"undone","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3134', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (14, '21917e97-cd65-43d5-90ab-6b84504e7781', 'a', '["staged"]', 'reversible', '21917e97-cd65-43d5-90ab-6b84504e7781', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, 'committing', '', '2ccd1640cf9c 6881 238871 0', 'staged', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628303.3821363, 1798628303.4127886, 1798628303.380868, 1798628303.380868, 0, 1798628305.3821363, 0, 4838379445062580328, '{"at":1798628303.382136,"event":"intent","status":"running","attempt":1,"key":"21917e97-cd65-43d5-90ab-6b84504e7781","task":"5c605774-64b8-2116-c640-22ccee2c17a5","checkpoint":"1f2043fe-e8f8-66b3-8001-b80c4639b9c5","step":2}
{"at":1798628303.388587,"event":"succeeded","status":"done","attempt":1}
{"at":1798628303.412789,"event":"committing","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3131', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (15, '2479f69b-139d-41db-bd40-d8e62cd4bcbd', 'b', '["staged"]', 'isolated', '2479f69b-139d-41db-bd40-d8e62cd4bcbd', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, 'committing', '', '2ccd1640cf9c 6881 238871 1', 'staged', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628303.3986702, 1798628303.4127886, 1798628303.398475, 1798628303.398475, 0, 1798628305.3986702, 0, 8928924771624824098, '{"at":1798628303.398670,"event":"intent","status":"running","attempt":1,"key":"2479f69b-139d-41db-bd40-d8e62cd4bcbd","task":"0bdc44e6-26a6-45bf-33f3-41cf41062a57","checkpoint":"1f2043fe-e925-6172-8002-7d1d9793bf57","step":3}
{"at":1798628303.403725,"event":"succeeded","status":"done","attempt":1}
{"at":1798628303.412789,"event":"committing","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3132', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (16, 'f6912153-bc48-4fa4-ad37-11c18379e907', 'c', '["staged"]', 'irreversible', 'f6912153-bc48-4fa4-ad37-11c18379e907', NULL, 'none', 0, 0, 0, 0, 0, 0, 0, 0, 'committing', '', NULL, 'staged', NULL, NULL, 1798628303.4127886, 1798628303.4127886, 0, 0, 0, 0, 0, 5231679964429265832, '{"at":1798628303.412789,"event":"committing","status":"none","attempt":0}
', NULL, NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (17, '8cff98fb-dbba-4574-b4d0-37c87bf64775', 'b:promote', '["staged"]', 'promote', '8cff98fb-dbba-4574-b4d0-37c87bf64775', '2479f69b-139d-41db-bd40-d8e62cd4bcbd', 'running', 0, 1, 0, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6881 238871 2', 'staged', NULL, NULL, 1798628303.417909, 1798628303.417909, 1798628303.417789, 1798628303.417789, 0, 1798628305.417909, 0, 5019912930282396634, '{"at":1798628303.417909,"event":"intent","status":"running","attempt":1,"key":"8cff98fb-dbba-4574-b4d0-37c87bf64775","task":"85546ffc-04d1-aa7a-e40d-e252e26e3ec2","checkpoint":"1f2043fe-e947-671d-8003-8bd5f9a9f02d","step":4}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (18, 'd328adfd-6192-4810-b8af-231b174127b3', 'a', '["mirrored"]', 'reversible', 'd328adfd-6192-4810-b8af-231b174127b3', NULL, 'undone', 0, 1, 1, 1, 0, 0, 0, 0, 'mirrored', '', '2ccd1640cf9c 6891 238885 0', 'mirrored', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628303.5316188, 1798628303.6920784, 1798628303.530102, 1798628303.530102, 0, 1798628305.5316188, 0, 6298415650037020461, '{"at":1798628303.531619,"event":"intent","status":"running","attempt":1,"key":"d328adfd-6192-4810-b8af-231b174127b3","task":"3f53774e-c09f-b0f0-d0a4-279e49ad6a94","checkpoint":"1f2043fe-ea63-611b-8001-f643d988da46","step":2}
{"at":1798628303.538520,"event":"succeeded","status":"done","attempt":1}
{"at":1798628303.575058,"event":"committed","status":"done","attempt":1}
{"at":1798628303.635856,"event":"mirroring","status":"done","attempt":1}
{"at":1798628303.678225,"event":"undo","status":"undoing","attempt":1}
{"at":1798628303.683272,"event":"undone","status":"undone","attempt":1}
{"at":1798628303.692078,"event":"mirrored","status":"undone","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3133', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (22, '541536cc-8ee1-4986-8f5e-fd17399aeee9', 'b:undo', '["mirrored"]', 'undo', '541536cc-8ee1-4986-8f5e-fd17399aeee9', '86178d2f-c10b-48eb-90f3-90b845803537', 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6891 238885 4', 'mirrored', NULL, NULL, 1798628303.666828, 1798628303.6696532, 1798628303.666751, 1798628303.666751, 0, 1798628305.666828, 0, 7264037981417415130, '{"at":1798628303.666828,"event":"intent","status":"running","attempt":1,"key":"541536cc-8ee1-4986-8f5e-fd17399aeee9","task":"c41634b5-b1e3-a1e8-b929-5d8f5cf1c120","checkpoint":"1f2043fe-ebb4-6436-8002-8eda3fd845f5","step":3}
{"at":1798628303.669653,"event":"succeeded","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6e756c6c00', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (20, 'ddd2266b-6699-4e32-99b4-42d3b4a02755', 'c', '["mirrored"]', 'reversible', 'ddd2266b-6699-4e32-99b4-42d3b4a02755', NULL, 'undone', 0, 1, 1, 1, 0, 0, 0, 0, 'mirrored', '', '2ccd1640cf9c 6891 238885 2', 'mirrored', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628303.564351, 1798628303.6920784, 1798628303.564076, 1798628303.564076, 0, 1798628305.564351, 0, 5860520895017700023, '{"at":1798628303.564351,"event":"intent","status":"running","attempt":1,"key":"ddd2266b-6699-4e32-99b4-42d3b4a02755","task":"06ad3d69-8f1c-5601-996a-aabe3516f48f","checkpoint":"1f2043fe-eabb-61b5-8003-9278c77b6e5d","step":4}
{"at":1798628303.567891,"event":"succeeded","status":"done","attempt":1}
{"at":1798628303.575058,"event":"committed","status":"done","attempt":1}
{"at":1798628303.635856,"event":"mirroring","status":"done","attempt":1}
{"at":1798628303.647856,"event":"undo","status":"undoing","attempt":1}
{"at":1798628303.657222,"event":"undone","status":"undone","attempt":1}
{"at":1798628303.692078,"event":"mirrored","status":"undone","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3135', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (21, 'c206e327-854a-4c7a-a577-62ee5b7a155a', 'c:undo', '["mirrored"]', 'undo', 'c206e327-854a-4c7a-a577-62ee5b7a155a', 'ddd2266b-6699-4e32-99b4-42d3b4a02755', 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6891 238885 3', 'mirrored', NULL, NULL, 1798628303.6515682, 1798628303.655125, 1798628303.651115, 1798628303.651115, 0, 1798628305.6515682, 0, 4917562622782099827, '{"at":1798628303.651568,"event":"intent","status":"running","attempt":1,"key":"c206e327-854a-4c7a-a577-62ee5b7a155a","task":"5d52ab15-afbe-38f0-ef95-38277c5f01e8","checkpoint":"1f2043fe-eb84-68b0-8001-b37abd454821","step":2}
{"at":1798628303.655125,"event":"succeeded","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6e756c6c00', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (23, 'da50d1fd-2f03-4fa2-81da-15200df5bbb9', 'a:undo', '["mirrored"]', 'undo', 'da50d1fd-2f03-4fa2-81da-15200df5bbb9', 'd328adfd-6192-4810-b8af-231b174127b3', 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6891 238885 5', 'mirrored', NULL, NULL, 1798628303.680369, 1798628303.682271, 1798628303.6802962, 1798628303.6802962, 0, 1798628305.680369, 0, 4771024520447809659, '{"at":1798628303.680369,"event":"intent","status":"running","attempt":1,"key":"da50d1fd-2f03-4fa2-81da-15200df5bbb9","task":"0c078840-541b-ecb8-f735-8bc2479789b2","checkpoint":"1f2043fe-ebd5-6ce8-8003-c2ec8feb907a","step":4}
{"at":1798628303.682271,"event":"succeeded","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6e756c6c00', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (24, 'f876289c-2c02-4514-8c9c-08d00e5f3984', 'a', '["tried often"]', 'irreversible', 'c60938d2-5d67-4e23-a08c-2a11657bbd17', NULL, 'failed', 44, 45, 0, 1, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6891 238885 50', 'tried often', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'Refused', 1798628303.7427254, 1798628306.4875717, 1798628306.478363, 1798628306.478363, 0, 1798628308.4792964, 0, 6876928536261236973, '{"at":1798628303.742725,"event":"intent","status":"running","attempt":1,"key":"f876289c-2c02-4514-8c9c-08d00e5f3984","task":"c398123c-e82c-3ab6-29eb-a62852eed01c","checkpoint":"1f2043fe-ec35-6324-8000-a407c878dcc2","step":1}
{"at":1798628303.749960,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
{"at":1798628303.801684,"event":"intent","status":"running","attempt":2,"key":"20187562-5dc5-4aef-af4b-f1ba77a88993","task":"3aa225c0-c0e2-0403-b412-de804bf29494","checkpoint":"1f2043fe-ecc6-6891-8002-de07b53cc9b3","step":3}
{"at":1798628303.808640,"event":"refused","status":"failed","attempt":2,"error":"Refused"}
{"at":1798628303.860236,"event":"intent","status":"running","attempt":3,"key":"0a3027da-48fb-4055-a46e-2c8f6646d63d","task":"7ee0700a-ca09-1db4-4fb3-6a1f291e1661","checkpoint":"1f2043fe-ed55-62dd-8004-f8528e03a314","step":5}
{"at":1798628303.867558,"event":"refused","status":"failed","attempt":3,"error":"Refused"}
{"at":1798628303.924359,"event":"intent","status":"running","attempt":4,"key":"283b471a-581d-4a3d-b76c-e756283ca0b2","task":"f4627961-4343-0c23-793d-d324045c1e0e","checkpoint":"1f2043fe-ede6-6f58-8006-437074593393","step":7}
{"at":1798628303.930465,"event":"refused","status":"failed","attempt":4,"error":"Refused"}
{"at":1798628303.980001,"event":"intent","status":"running","attempt":5,"key":"e5b1d4d4-599a-459a-b4d8-c14bd4b0526f","task":"67598889-eb04-4467-0fa2-7b68761725d9","checkpoint":"1f2043fe-ee78-650f-8008-5215bcef250a","step":9}
{"at":1798628303.986787,"event":"refused","status":"failed","attempt":5,"error":"Refused"}
{"at":1798628304.036779,"event":"intent","status":"running","attempt":6,"key":"4eff0e60-3105-47b2-ba96-11aba5afbd06","task":"39d06822-a4b5-0e83-3d41-beb935db39af","checkpoint":"1f2043fe-ef01-66b1-800a-61da95bde8c7","step":11}
{"at":1798628304.043896,"event":"refused","status":"failed","attempt":6,"error":"Refused"}
{"at":1798628304.096547,"event":"intent","status":"running","attempt":7,"key":"422b5f41-cff3-46dc-bdde-e5f68cee0dc0","task":"410500d7-9bb0-3698-b1b2-0d1184e355e8","checkpoint":"1f2043fe-ef93-6c82-800c-2de93f92071a","step":13}
{"at":1798628304.103510,"event":"refused","status":"failed","attempt":7,"error":"Refused"}
{"at":1798628304.157149,"event":"intent","status":"running","attempt":8,"key":"e9e99873-271c-44e9-be6f-e968fa476a82","task":"887a8a82-6ce8-6ae2-fb75-29e02a5317f7","checkpoint":"1f2043fe-f023-6ed0-800e-bf30e5139c2b","step":15}
{"at":1798628304.163799,"event":"refused","status":"failed","attempt":8,"error":"Refused"}
{"at":1798628304.216366,"event":"intent","status":"running","attempt":9,"key":"33fd0055-b5d2-4c70-a424-58adc888f662","task":"dbd29c3e-9441-6efb-f6f7-4bcafe5a6ed9","checkpoint":"1f2043fe-f0b7-601c-8010-15c005e9d787","step":17}
{"at":1798628304.223435,"event":"refused","status":"failed","attempt":9,"error":"Refused"}
{"at":1798628304.274665,"event":"intent","status":"running","attempt":10,"key":"3016af7e-2d83-43e3-a7b5-4c17791b2529","task":"c7605d12-6e23-5d66-253b-50422a5031b2","checkpoint":"1f2043fe-f146-65ee-8012-6666d4ee56ab","step":19}
{"at":1798628304.281374,"event":"refused","status":"failed","attempt":10,"error":"Refused"}
{"at":1798628304.333036,"event":"intent","status":"running","attempt":11,"key":"728b63e3-adaf-40d6-8025-161d9c0a55f1","task":"4e6a081e-e4b5-2e76-7229-8c75e7c0b1f1","checkpoint":"1f2043fe-f1d6-60de-8014-ffe25fd61c0f","step":21}
{"at":1798628304.340711,"event":"refused","status":"failed","attempt":11,"error":"Refused"}
{"at":1798628304.391539,"event":"intent","status":"running","attempt":12,"key":"78c346dc-5933-4104-b212-042f3b3f6c22","task":"00a7e266-4921-b24e-980c-d6c0dbbaebe6","checkpoint":"1f2043fe-f266-64b6-8016-7b41c83c5467","step":23}
{"at":1798628304.398690,"event":"refused","status":"failed","attempt":12,"error":"Refused"}
{"at":1798628304.453588,"event":"intent","status":"running","attempt":13,"key":"0dec796c-97c2-4e65-b3bd-64fce5100930","task":"7ddda7a0-9aed-a0c2-71f0-b3f5a6429044","checkpoint":"1f2043fe-f2f6-6010-8018-c3994756aed8","step":25}
{"at":1798628304.462640,"event":"refused","status":"failed","attempt":13,"error":"Refused"}
{"at":1798628304.514507,"event":"intent","status":"running","attempt":14,"key":"c8ef9b72-308e-4458-aa4d-c8ae30edc42b","task":"43524a89-7f39-fe27-3d60-38ebdd5c585b","checkpoint":"1f2043fe-f391-69bd-801a-ce32b4fbb443","step":27}
{"at":1798628304.521630,"event":"refused","status":"failed","attempt":14,"error":"Refused"}
{"at":1798628304.570782,"event":"intent","status":"running","attempt":15,"key":"a8b04e62-938a-4205-a20b-0177697cefe3","task":"69ff6897-91cc-4632-40af-aa31b083094c","checkpoint":"1f2043fe-f419-6b9d-801c-55f135b908b8","step":29}
{"at":1798628304.577609,"event":"refused","status":"failed","attempt":15,"error":"Refused"}
{"at":1798628304.636702,"event":"intent","status":"running","attempt":16,"key":"bf705f2f-b4fd-4469-9e5c-bb3426ce1a63","task":"4a00bf56-b38a-1558-d488-06fb265c141c","checkpoint":"1f2043fe-f4ac-6ef4-801e-053bb285542b","step":31}
{"at":1798628304.644260,"event":"refused","status":"failed","attempt":16,"error":"Refused"}
{"at":1798628304.696823,"event":"intent","status":"running","attempt":17,"key":"e0bf5105-9890-46ae-9345-cb66267dc9da","task":"f73a87aa-2828-b292-fc0a-5fe128b56936","checkpoint":"1f2043fe-f54a-6bb1-8020-4bbfbbe2c682","step":33}
{"at":1798628304.705414,"event":"refused","status":"failed","attempt":17,"error":"Refused"}
{"at":1798628304.761762,"event":"intent","status":"running","attempt":18,"key":"b3bc6b74-6c65-499e-93df-0e066d230221","task":"1870e6b9-ac43-44ac-1934-ac3066b5ceb3","checkpoint":"1f2043fe-f5e1-61b4-8022-dc1b451bc4c3","step":35}
{"at":1798628304.769233,"event":"refused","status":"failed","attempt":18,"error":"Refused"}
{"at":1798628304.822115,"event":"intent","status":"running","attempt":19,"key":"d5d6e393-30d4-4d95-a28a-862b04af7c5c","task":"fe5a7c6d-e525-03b7-1302-455233bde38e","checkpoint":"1f2043fe-f680-69ae-8024-0e8938f075de","step":37}
{"at":1798628304.829605,"event":"refused","status":"failed","attempt":19,"error":"Refused"}
{"at":1798628304.880239,"event":"intent","status":"running","attempt":20,"key":"b8693420-488c-43b3-8fee-714a05174630","task":"74a7fe32-db69-d372-8cfd-08e6e97a58b2","checkpoint":"1f2043fe-f715-63e2-8026-0c1999ad1075","step":39}
{"at":1798628304.887579,"event":"refused","status":"failed","attempt":20,"error":"Refused"}
{"at":1798628304.939372,"event":"intent","status":"running","attempt":21,"key":"afbcb0b4-75b4-49df-8cd0-c1440e39c273","task":"f7b71e97-34a2-dba9-2f2d-f27deb87f899","checkpoint":"1f2043fe-f795-6a8a-8028-90ed6efc4e8c","step":41}
{"at":1798628304.947580,"event":"refused","status":"failed","attempt":21,"error":"Refused"}
{"at":1798628305.001802,"event":"intent","status":"running","attempt":22,"key":"5fb587be-e654-4745-9f57-1f193fbd9a07","task":"f55fd806-d3f8-c4c1-d56a-5692fc804d0c","checkpoint":"1f2043fe-f82a-6217-802a-c6d39929060a","step":43}
{"at":1798628305.009495,"event":"refused","status":"failed","attempt":22,"error":"Refused"}
{"at":1798628305.067627,"event":"intent","status":"running","attempt":23,"key":"a7b0f041-0c63-4ea1-bb16-ec451d82fbf3","task":"02817c3e-3aab-54d9-f0a6-81911e0ab875","checkpoint":"1f2043fe-f8c6-6217-802c-c46edde28992","step":45}
{"at":1798628305.076177,"event":"refused","status":"failed","attempt":23,"error":"Refused"}
{"at":1798628305.134900,"event":"intent","status":"running","attempt":24,"key":"a94a8463-9315-4a97-8553-6a9bc3843769","task":"5f4f5527-7f8f-cb32-8117-45b3b7ce4794","checkpoint":"1f2043fe-f973-6435-802e-2520229d5f5d","step":47}
{"at":1798628305.142615,"event":"refused","status":"failed","attempt":24,"error":"Refused"}
{"at":1798628305.198672,"event":"intent","status":"running","attempt":25,"key":"6be4ebff-ecb2-4456-aea4-3f698237fcab","task":"9bd5a14e-f50c-bbf2-3987-fe4a8878b05e","checkpoint":"1f2043fe-fa12-66f7-8030-589b24844b64","step":49}
{"at":1798628305.206432,"event":"refused","status":"failed","attempt":25,"error":"Refused"}
{"at":1798628305.263797,"event":"intent","status":"running","attempt":26,"key":"8ce7451b-437d-446e-99aa-7ca0fefca69c","task":"3cdfb4fc-b836-707b-44b2-247958f2ab35","checkpoint":"1f2043fe-faab-68c7-8032-2ef8d3778837","step":51}
{"at":1798628305.271390,"event":"refused","status":"failed","attempt":26,"error":"Refused"}
{"at":1798628305.327627,"event":"intent","status":"running","attempt":27,"key":"85795c77-dd82-4c0d-82c7-6b851b508f94","task":"c24d13d5-4f2a-c72e-24c3-2cfaeadc48f5","checkpoint":"1f2043fe-fb4a-6d9e-8034-9bdefc193141","step":53}
{"at":1798628305.336046,"event":"refused","status":"failed","attempt":27,"error":"Refused"}
{"at":1798628305.395106,"event":"intent","status":"running","attempt":28,"key":"272fe7b8-3d6b-4f91-944c-2dd96e1f2998","task":"6e23fe29-87ca-6582-2395-6daf3dbcbfe9","checkpoint":"1f2043fe-fbe5-6cb1-8036-7bc8b7a386cb","step":55}
{"at":1798628305.403843,"event":"refused","status":"failed","attempt":28,"error":"Refused"}
{"at":1798628305.463434,"event":"intent","status":"running","attempt":29,"key":"88156f7b-d1d3-4bc8-b28e-03b18ab801ae","task":"1d1659b0-2c6e-2cf9-211c-0a9d860444cd","checkpoint":"1f2043fe-fc8d-673f-8038-ec782405c5eb","step":57}
{"at":1798628305.471639,"event":"refused","status":"failed","attempt":29,"error":"Refused"}
{"at":1798628305.529090,"event":"intent","status":"running","attempt":30,"key":"cba8b76c-f579-47d4-b791-3cdade4cb82c","task":"2f6b57e0-496b-7590-e63c-c7aa86faff21","checkpoint":"1f2043fe-fd2e-665e-803a-ed83cc2ae679","step":59}
{"at":1798628305.537612,"event":"refused","status":"failed","attempt":30,"error":"Refused"}
{"at":1798628305.592735,"event":"intent","status":"running","attempt":31,"key":"945bf943-c437-4a6a-8098-e3c64523bae6","task":"4226d68f-dc82-c623-8ea5-090244b4587b","checkpoint":"1f2043fe-fdd4-62b8-803c-0467c5f71f4a","step":61}
{"at":1798628305.600828,"event":"refused","status":"failed","attempt":31,"error":"Refused"}
{"at":1798628305.653077,"event":"intent","status":"running","attempt":32,"key":"89c4fc1f-03c0-4ba0-ae1f-8712ce4b46fd","task":"23e145ec-4213-9086-f591-6e79cf398302","checkpoint":"1f2043fe-fe6a-6807-803e-a81e3b76793f","step":63}
{"at":1798628305.661440,"event":"refused","status":"failed","attempt":32,"error":"Refused"}
{"at":1798628305.721791,"event":"intent","status":"running","attempt":33,"key":"217962b8-f1c7-4ab0-9274-3ca91ed673c8","task":"e08af20c-eb30-5eae-5948-f7f4d8c6abf0","checkpoint":"1f2043fe-ff04-6c49-8040-4ce2c34add93","step":65}
{"at":1798628305.730063,"event":"refused","status":"failed","attempt":33,"error":"Refused"}
{"at":1798628305.786350,"event":"intent","status":"running","attempt":34,"key":"8d93750a-5aaf-4395-8442-5de139cbf140","task":"b887d6b1-8f7e-4426-6d38-9983f23505be","checkpoint":"1f2043fe-ffa5-6b0a-8042-1d9abe21b9c0","step":67}
{"at":1798628305.794735,"event":"refused","status":"failed","attempt":34,"error":"Refused"}
{"at":1798628305.852244,"event":"intent","status":"running","attempt":35,"key":"b27c9dc5-f5d4-4b13-b73e-810a7fe87968","task":"6dc3a5d7-13a0-3571-674f-e8e3eaa9506b","checkpoint":"1f2043ff-0048-659c-8044-36486d72eb7c","step":69}
{"at":1798628305.859853,"event":"refused","status":"failed","attempt":35,"error":"Refused"}
{"at":1798628305.912519,"event":"intent","status":"running","attempt":36,"key":"aafd8b1d-78c7-4e4c-8cdc-991ac500bd83","task":"b7c503d4-e460-bd5c-8f34-48edb31e0b77","checkpoint":"1f2043ff-00e0-6a32-8046-d153839fcdd9","step":71}
{"at":1798628305.922477,"event":"refused","status":"failed","attempt":36,"error":"Refused"}
{"at":1798628305.973851,"event":"intent","status":"running","attempt":37,"key":"5ee05e57-9ae3-4045-ae43-93e64bdb013b","task":"5c77532b-2c35-fc3b-7a21-4de6f138e138","checkpoint":"1f2043ff-0177-65c0-8048-3229097e4cf6","step":73}
{"at":1798628305.982192,"event":"refused","status":"failed","attempt":37,"error":"Refused"}
{"at":1798628306.033720,"event":"intent","status":"running","attempt":38,"key":"2da24975-e568-41e4-968d-3b9beb955498","task":"08a5af42-8b3a-1ca5-15ae-570d352b1810","checkpoint":"1f2043ff-020b-64f4-804a-61a24ec064e0","step":75}
{"at":1798628306.042016,"event":"refused","status":"failed","attempt":38,"error":"Refused"}
{"at":1798628306.096945,"event":"intent","status":"running","attempt":39,"key":"5ee46fbc-f8ed-409d-9d51-3189497ba8a9","task":"e01e68cb-5431-666d-5da3-c2d89f820658","checkpoint":"1f2043ff-02a2-6294-804c-92eef70c636f","step":77}
{"at":1798628306.105474,"event":"refused","status":"failed","attempt":39,"error":"Refused"}
{"at":1798628306.169601,"event":"intent","status":"running","attempt":40,"key":"4f6e9b49-fa11-4b75-a6be-3d6124a7c4d7","task":"ba2713ce-2181-9af1-7512-4fbc47db3e5b","checkpoint":"1f2043ff-0341-670b-804e-9b3b7a4c0ced","step":79}
{"at":1798628306.178105,"event":"refused","status":"failed","attempt":40,"error":"Refused"}
{"at":1798628306.235623,"event":"intent","status":"running","attempt":41,"key":"f26165d3-7fec-4dde-8c64-d93645f8fe9d","task":"56f49f71-495d-d6c2-a824-d8eebe6963ef","checkpoint":"1f2043ff-03f0-6724-8050-d63e4d890049","step":81}
{"at":1798628306.244959,"event":"refused","status":"failed","attempt":41,"error":"Refused"}
{"at":1798628306.298308,"event":"intent","status":"running","attempt":42,"key":"9e81abe8-0fac-45ab-ad28-0b955ff5dd2e","task":"7254f837-b118-b363-377d-e62b297c1b0e","checkpoint":"1f2043ff-0491-6aeb-8052-1423d7be8209","step":83}
{"at":1798628306.307408,"event":"refused","status":"failed","attempt":42,"error":"Refused"}
{"at":1798628306.363598,"event":"intent","status":"running","attempt":43,"key":"cac5bec6-fc05-49e6-9bdf-2ded116ed492","task":"0633d642-611c-6746-9c23-e5336cad5908","checkpoint":"1f2043ff-052f-6327-8054-4a17619cf31b","step":85}
{"at":1798628306.370761,"event":"refused","status":"failed","attempt":43,"error":"Refused"}
{"at":1798628306.422189,"event":"intent","status":"running","attempt":44,"key":"96725137-6a02-42c8-9c0b-f3a1f48f760c","task":"90f0aa5e-8698-dcc5-144d-2192a3cf7dfd","checkpoint":"1f2043ff-05c1-6b8a-8056-cb19bfc62b1f","step":87}
{"at":1798628306.430094,"event":"refused","status":"failed","attempt":44,"error":"Refused"}
{"at":1798628306.479296,"event":"intent","status":"running","attempt":45,"key":"c60938d2-5d67-4e23-a08c-2a11657bbd17","task":"030f668e-d6d6-bace-ad6d-2313f5125f4d","checkpoint":"1f2043ff-0651-65d4-8058-6442f9965933","step":89}
{"at":1798628306.487572,"event":"refused","status":"failed","attempt":45,"error":"Refused"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (25, 'c8bc0c64-5e1c-4471-8124-be53b8fca67d', 'pay', '["t","turn-1","e160b6e20a1e39b4641177ff1630d48726f6ac8d81843aace0734e578e8f7030"]', 'tool', 'c8bc0c64-5e1c-4471-8124-be53b8fca67d', NULL, 'in_doubt', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 6891 238885 51', 't', 'e160b6e20a1e39b4641177ff1630d48726f6ac8d81843aace0734e578e8f7030', 'ConnectionError', 1798628306.5673013, 1798628306.5711808, 1798628306.566845, 1798628306.566845, 1798628306.571145, 1798628308.5673013, 0, 6376099432271760911, '{"at":1798628306.567301,"event":"intent","status":"running","attempt":1,"key":"c8bc0c64-5e1c-4471-8124-be53b8fca67d","task":"c3d5aaf7-1e74-dd62-0f69-6484497e3354","checkpoint":"1f2043ff-070c-6689-8000-dcb28cb4f73e","step":1}
{"at":1798628306.571181,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
', '\x6d73677061636b0082a2746fa353616da563656e7473cd01f4', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_format VALUES (1);
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('8b153fd4-bb98-4ced-9614-a4eb7135e603', '5b65c445-a041-4045-b996-d5cb9739c1c8');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('339bc64e-f58b-437a-b336-e8b0344c0537', '9457a2af-9ec8-418b-ac07-de76a9094543');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('a53d39b8-a281-41c0-b912-b2008672a927', '8776da34-c5cc-4370-a58e-b59e902e361f');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('cfaf652f-49d3-4fa8-8fa4-f2199bba8281', '6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('c3062edc-0dd5-4600-a505-3d0f3bb52885', '3111d8af-2755-461a-9174-87faf6aa8a4d');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('c83baeae-ee93-4a62-858a-267054106e9e', '5f42a5c4-6f62-45ea-a8f7-9f1bacc71606');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('00a4ffa0-d0bc-4eb4-93f1-15e525bf4e96', 'd3881e66-d83a-4855-a846-a0e990e0312d');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('4f449fb4-59d3-4131-9ba8-ed21853585dd', '8eb050c9-e56a-4170-ad79-88d9372c1491');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('833d1ebf-cd09-48de-9e69-cca919bf9f15', '9b85af86-ea5d-4c31-ac2a-61fa53ac18cd');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('2214511a-0952-4933-b6d4-70b35b41fafd', 'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('e011a6c7-878c-42ba-9242-0ded17e82ab8', '1aff301f-a358-4299-af33-3bedb81220f8');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('974958f3-fe1f-4d4c-88e3-a4907271b19f', '21917e97-cd65-43d5-90ab-6b84504e7781');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('94f4a6a8-74dd-4dca-99c5-ef005ec91bbc', '2479f69b-139d-41db-bd40-d8e62cd4bcbd');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('6f155dff-84ae-40fb-a294-c1c1dcbd2358', 'd328adfd-6192-4810-b8af-231b174127b3');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('9b6cbfa2-2051-4007-9da0-39c6f86c3390', '86178d2f-c10b-48eb-90f3-90b845803537');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('e6c75730-e229-4c98-9c8b-dd2d7965cbad', 'ddd2266b-6699-4e32-99b4-42d3b4a02755');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('bafbbbcd-4b97-4c84-af18-fbdab4e72e70', 'c60938d2-5d67-4e23-a08c-2a11657bbd17');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('b83c35e2-07da-4b6c-954f-1908231380a0', '["turn-1", "turn-1", null]');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('e7323129-0ed2-4363-be97-97c864ff0318', '"turn-1"');
SELECT pg_catalog.setval('dumped_ledger.guardednodes_entries_seq_seq', 25, true);
ALTER TABLE ONLY dumped_ledger.guardednodes_entries
    ADD CONSTRAINT guardednodes_entries_id_key UNIQUE (id);
ALTER TABLE ONLY dumped_ledger.guardednodes_entries
    ADD CONSTRAINT guardednodes_entries_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY dumped_ledger.guardednodes_marks
    ADD CONSTRAINT guardednodes_marks_pkey PRIMARY KEY (id);
