"""What the survey times. A number before a line is its baseline in seconds, and words in capitals are filled in."""

# In order, since some need what others leave. CASE is half a minute in the small store, and 4 hours in the large one.
COMMANDS = """
sql 'SELECT surgeon, avg(swap_count) FROM case_metrics GROUP BY 1'
sql 'SELECT label, sum(duration_s) FROM phase_metrics GROUP BY 1'
sql "SELECT label, count(*) FROM frames WHERE case_id = 'CASE' GROUP BY 1"
status
cases list
cases waiting
cases pseudonyms
cases rename OTHER renamed
cases rename renamed OTHER
cases window CASE 2-end
cases segment CASE left 3-9
cases relabel CASE 4-8 hook
cases review CASE start-end
cases undo CASE
cases redo CASE
cases cancel --all
cases retry --all
cases reanalyse --all
import phases PHASES --workflow cholecystectomy
import timeline TIMELINE
import cases SHEET
import detections DETECTIONS
resmooth CASE --profile PROFILE
correlate unlabelled_pct swap_count --control duration_s
stats summary --by surgeon
stats instruments
stats learning --by surgeon
stats standing
stats paired default profile
stats flicker
stats motion
stats phases
report CASE --out OUT.html
report --by surgeon --order-by date --out OUT.html
export --out OUT.xlsx
export --pseudonyms --out OUT.parquet
evaluate timeline --cases CASE
evaluate phases --truth TRUTH --predicted PREDICTED
2: phases smooth UNFITTED --fit-truth FIT_TRUTH --fit-predicted FIT_PREDICTED --out SMOOTHED
preview CASE --profile PROFILE --out OUT.jpg
add CLIP
2: run CLIP --model MODEL
2: clip CASE --from 10 --to 15 --overlay --out OUT.mp4
5: unlabelled draw --count 20 --cases CASE
unlabelled list
unlabelled sort KINDS
unlabelled shares
labels schema laparoscopy
5: labels next --count 10 --test 0 --cases CASE --out ROUND
labels import ROUND/annotations.xml --all-checked
labels status
labels cases
labels history
labels check
labels export --to coco --out OUT.zip
labels convert ROUND --to yolo --out OUT2.zip
cameras add CASE OTHER --offset 1 --name side
cameras list CASE
cameras remove CASE side
cameras fallback CASE OTHER --for hook --name spare
cameras remove CASE spare
cases join CASE OTHER
cases split CASE
model add MODEL --name ours
model list
model default ours
backbone list
phases list
token create someone --role analyst
token list
token revoke someone
retention 90
audit
2: doctor --quick
cases erase CLIP_CASE --yes
model remove ours
model fetch yolov8n --mirror MIRROR --out OUT.pt
30: backbone fetch --mirror MIRROR
30: backbone add WEIGHTS
60: backbone tune CASE OTHER --frames 20 --epochs 1 --no-test
5: calibrate BOARD --profile PROFILE --out OUT.toml
60: demo
5: backup BACKUP
5: restore BACKUP
"""
ROUTES = """
GET /healthz
GET /readyz
GET /metrics
GET /v1/status
GET /v1/cases?search=7
GET /v1/summary
GET /v1/cases/{CASE}
GET /v1/cases/{CASE}/timeline
GET /v1/cases/{CASE}/marks
GET /v1/cases/{CASE}/cameras
GET /v1/cases/{CASE}/playlist
GET /v1/cases/{CASE}/boxes?start_s=20
GET /v1/cases/{CASE}/recordings/{1}
1: GET /v1/cases/{CASE}/stream?start_s=20&length_s=1
GET /v1/metrics/coverage
GET /v1/metrics/swaps?sort=-swap_count
GET /v1/metrics/summary?group_by=surgeon
GET /v1/metrics/instruments
GET /v1/metrics/correlations
GET /v1/metrics/learning?group_by=surgeon
GET /v1/metrics/standing
GET /v1/metrics/paired?a=default&b=profile
GET /v1/metrics/flicker
GET /v1/metrics/motion
GET /v1/metrics/phases
GET /v1/views
1: GET /v1/views/{case_metrics}?format=parquet
1: POST /v1/sql {"sql": "SELECT surgeon, avg(swap_count) FROM case_metrics GROUP BY 1"}
1: POST /v1/report {"group_by": ["surgeon"]}
GET /v1/pseudonyms
GET /v1/sheet/waiting
GET /v1/models
GET /v1/phase-models
GET /v1/tokens
GET /v1/retention
GET /v1/audit
GET /v1/unlabelled/frames
GET /v1/unlabelled/frames/{1}
GET /v1/unlabelled/shares
GET /v1/labels/{default}/schema
GET /v1/labels/{default}/rounds
GET /v1/labels/{default}/cases
GET /v1/labels/{default}/versions
GET /v1/labels/{default}/findings
1: PATCH /v1/cases/{CASE}/marks {"window": {"start_s": NUMBER}}
1: POST /v1/cases/{CASE}/corrections {"action": "review", "level": "phase", "span": {"start_s": NUMBER}}
1: POST /v1/labels/{default}/exports {"to": "coco"}
POST /v1/queue/cancel {"cases": null}
POST /v1/queue/retry {"cases": null}
POST /v1/queue/reanalyse {"cases": null}
PUT /v1/retention {"days": 90}
POST /v1/tokens {"name": "tNUMBER", "roles": ["analyst"]}
DELETE /v1/tokens/{tNUMBER}
POST /v1/batches {"files": [{"name": "NUMBER.mp4", "size": 1}]}
POST /v1/batches/lookup []
POST /v1/session
PATCH /v1/cases/{OTHER} {"name": "renamed"}
PATCH /v1/cases/{renamed} {"name": "OTHER"}
1: POST /v1/cases/{CASE}/cameras {"other": "OTHER", "name": "side", "offset_s": 1}
1: DELETE /v1/cases/{CASE}/cameras/{side}
1: POST /v1/joins {"cases": ["CASE", "OTHER"]}
1: POST /v1/cases/{CASE}/split {}
2: POST /v1/cases/{CASE}/clip {"start_s": 10, "end_s": 15, "overlay": true}
5: POST /v1/unlabelled/draws {"count": 4, "training": true, "cases": ["CASE"]}
PATCH /v1/unlabelled/frames {"1": null}
1: POST /v1/sheet SHEET
OPTIONS /v1/uploads
POST /v1/uploads
GET /v1/batches/{BATCH}
PATCH /v1/uploads/{UPLOAD} CLIP
HEAD /v1/uploads/{UPLOAD}
DELETE /v1/uploads/{UPLOAD}
1: PUT /v1/models/{mNUMBER} MODEL
PUT /v1/models/{mNUMBER}/default
DELETE /v1/models/{mNUMBER}
PUT /v1/labels/{setNUMBER}/schema {"toml": "[classes.hook]"}
5: POST /v1/labels/{setNUMBER}/rounds {"count": 10, "test": 0, "cases": ["CASE"]}
1: POST /v1/labels/{default}/imports?all_checked=true ROUND/annotations.xml
1: POST /v1/phase-labels PHASE_LABELS
1: DELETE /v1/cases/{spareNUMBER}
DELETE /v1/session
"""
PAGES = "/", "/cases/CASE", "/cohort?group_by=surgeon", "/sql", "/sort", "/upload", "/sign-in"
IN_A_NEW_STORE = "restore", "demo", "backbone add"
ELSEWHERE = {
    "service.py": "upload, serve, coordinator, worker",
    "loop.py": "train",
    "labels.py": "evaluate detections",
    "remedies.py": "tune, learn transition, learn timeline",
    "phases.py": "phases train, study",
}
