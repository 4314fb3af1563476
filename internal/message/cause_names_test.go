package message_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

// people makes names from one of each list of parts, in which _ is a space and - is nothing.
func people(parts ...string) func(*rand.Rand) string {
	var lists [][]string
	for _, part := range parts {
		lists = append(lists, strings.Fields(part))
	}
	return func(r *rand.Rand) (name string) {
		for _, list := range lists {
			name += strings.Trim(list[r.IntN(len(list))], "-")
		}
		return strings.ReplaceAll(name, "_", " ")
	}
}

type language struct {
	person func(*rand.Rand) string
	// faults have a name in place of each @. The second is much like the first.
	faults []string
}

func languages() map[string]language {
	const (
		surnames = "王 王 李 李 张 张 刘 陈 杨 黄 赵 吴 周 徐 孙 马 朱 胡 郭 何 林 高 罗"
		dozen    = "王 李 张 刘 陈 杨 伟 芳 娜 敏 静 强"
		arabic   = "محمد محمد محمد أحمد علي عمر خالد يوسف فاطمة مريم سارة ليلى نور حسن حسين إبراهيم عبد_الله سعيد زينب هدى طارق كريم سلمى ياسر منى"
	)
	return map[string]language{
		"Chinese": {people(surnames, "伟 芳 娜 敏 静 丽 强 磊 军 洋 勇 艳 杰 涛 明 超 秀 文 存 小", "- - - - 华 平 刚 英 兰 霞 玲 辉 鹏 飞 明 文"), []string{
			"用户@不存在", "用户@的订单不存在", "用户@余额不足", "用户@权限不足", "@无法向@付款", "找不到客户：@", "用户@已被冻结", "用户@密码错误", "用户@登录超时", "用户@未通过认证", "用户@重复下单", "用户@地址无效"}},
		"Chinese, of few characters": {people(dozen, dozen, dozen), []string{"客户@的账户已冻结", "客户@的账户已注销"}},
		"Japanese": {people("佐藤 鈴木 高橋 田中 伊藤 渡辺 山本 中村 小林 加藤 吉田 山田 佐々木 山口 松本 井上 木村 林 清水 長谷川 森 池田 橋本 阿部 石川", "- _",
			"太郎 花子 健太郎 翔 陽子 さくら 大輔 美咲 直樹 恵子 蓮 ゆり子 拓也 愛 誠 結衣 浩 真由美 ひろし 健一 裕子 七海 和也 彩 悠斗"), []string{
			"ユーザー@が見つかりません", "ユーザー@の注文が見つかりません", "@様の残高が不足しています", "@が@に送金できません"}},
		"Japanese, in katakana": {people("ジョン メアリー マイケル アレクサンダー エマ デイビッド サラ トーマス オリビア ロバート アンナ ピーター ルーシー ダニエル ソフィア ポール ケイト ヘンリー ニコラス クロエ ハンナ ベン", "・",
			"スミス ジョンソン ブラウン ミラー ガルシア デイビス ウィルソン テイラー ムーア ホワイト クラーク ルイス ヤング キング ライト ヒル グリーン ベイカー ロペス シュミット ロッシ コバック"), []string{
			"顧客@は存在しません", "顧客@は退会しました"}},
		"Korean": {people("김 김 김 김 이 이 이 박 박 최 정 강 조 윤 장 임 한 오 서 신", "민 서 지 현 준 예 도 하 수 영 성 은 재 유 승", "준 연 우 훈 윤 아 호 진 희 수 민 원 빈 영 현"), []string{
			"사용자 @님을 찾을 수 없습니다", "사용자 @님의 주문을 찾을 수 없습니다", "@님의 잔액이 부족합니다", "결제 실패: @"}},
		"Thai": {people("สมชาย สมศักดิ์ สุดา มาลี วิชัย ประเสริฐ นภา อนันต์ กมล ณัฐพล พรทิพย์ ธนากร ชัยวัฒน์ ศิริพร อรุณี กิตติ จันทร์เพ็ญ บุญมี ปรีชา รัตนา วรรณา สุรชัย เอกชัย ทองดี ลัดดา", "_",
			"ใจดี รักไทย ศรีสุข แสงทอง วงศ์สวัสดิ์ บุญมา ทองคำ สุขสวัสดิ์ เจริญผล พงษ์พานิช แก้วมณี จันทร์โอชา มีสุข รัตนโกสินทร์ ชัยมงคล ศรีวิไล นาคสวัสดิ์ อินทรประเสริฐ พรหมมา สายบัว ตั้งตระกูล เพชรรัตน์ คงเจริญ ปัญญาไว หอมจันทร์"), []string{
			"ไม่พบบัญชีของ@ในระบบ", "ไม่พบคำสั่งซื้อของ@ในระบบ", "ผู้ใช้ @ ถูกระงับ", "ผู้ใช้ @ มียอดเงินไม่พอ"}},
		"Russian": {people("Иванов Смирнов Кузнецов Попов Васильев Петров Соколов Михайлов Новиков Фёдоров Морозов Волков Алексеев Лебедев Семёнов", "_",
			"Иван Пётр Сергей Андрей Алексей Дмитрий Михаил Олег Юрий Павел", "_Иванович _Петрович _Сергеевич _Андреевич _Олегович _Юрьевич _Павлович -"), []string{
			"пользователь @ не найден", "пользователь @ не подтверждён", "@ не может заплатить: получатель @"}},
		"Arabic": {people(arabic, "_", arabic, "- _العلي _الحربي _المصري _الخطيب _النجار _الشامي _القحطاني _حداد _منصور _الزهراني _التميمي"), []string{
			"المستخدم @ غير موجود", "المستخدم @ غير مفعل", "لا يوجد حساب للعميل @", "المستخدم @ تجاوز الحد", "المستخدم @ محظور مؤقتا", "المستخدم @ بلا عنوان", "المستخدم @ انتهت جلسته", "المستخدم @ رفض الدفع"}},
	}
}

// wantGathered sends 600 errors of each fault, and wants each fault in few groups of its own.
func wantGathered(t *testing.T, person func(*rand.Rand) string, faults ...string) {
	t.Helper()
	var learner message.CauseLearner
	random, faultOf := rand.New(rand.NewPCG(3, 4)), map[string]string{}
	for i := range 600 * len(faults) {
		fault := faults[random.IntN(len(faults))]
		reason := fault
		for strings.Contains(reason, "@") {
			reason = strings.Replace(reason, "@", person(random), 1)
		}
		faultOf[message.Cause(reason)] = fault
		learner.Gather(message.Cause(reason), 1, int64(i))
	}
	groups := map[string]string{}
	for cause, fault := range faultOf {
		group := learner.Rules.Gather(cause)
		if other, seen := groups[group]; seen && other != fault {
			t.Fatalf("%q gathers %q and %q", group, fault, other)
		}
		groups[group] = fault
	}
	if len(groups) > 2*len(faults) {
		t.Errorf("%q make %d groups; the rules are %q", faults, len(groups), learner.Rules)
	}
}

func TestNamesInAnyScriptGather(t *testing.T) {
	t.Parallel()
	var everyone []func(*rand.Rand) string
	for title, l := range languages() {
		t.Run(title, func(t *testing.T) {
			wantGathered(t, l.person, l.faults[0])
			wantGathered(t, l.person, l.faults...)
			wantGathered(t, l.person, "no account for @", "no address for @", "customer @ is locked out (order 17)")
		})
	}
	for _, title := range []string{"Chinese", "Japanese", "Korean", "Russian", "Arabic"} {
		everyone = append(everyone, languages()[title].person)
	}
	wantGathered(t, func(r *rand.Rand) string { return everyone[r.IntN(len(everyone))](r) }, "no account for @")
}

func TestManyFaultsWithoutSpacesStayApart(t *testing.T) {
	t.Parallel()
	var learner message.CauseLearner
	for _, part := range strings.Fields("订单服务 支付网关 库存系统 用户中心 消息队列 配置中心 搜索引擎 风控系统 物流接口 短信平台 对象存储 数据库") {
		for _, fault := range strings.Fields("连接超时 拒绝连接 返回为空 认证失败 证书过期 请求过多 版本不符 正在维护 磁盘已满 响应无效") {
			learner.Gather(message.Cause(fmt.Sprint("错误：", part, fault)), 1, 0)
		}
	}
	if len(learner.Rules) > 0 {
		t.Errorf("the rules are %q", learner.Rules)
	}
}
